import { withoutShare } from '../connectors/mqtt/topics.ts';
import type { SenderConfig } from '../connectors/spec.ts';
import { parsePath } from '../match/path.ts';
import { topicSlip } from '../match/topic-slips.ts';
import { isPayloadField, isWildcard, mapPlaceholders, placeholdersOf, wildcardLevel } from '../pipeline/address.ts';
import type { PartEntry } from './declared.ts';

const PART_OF_SUBJECT =
  "for a part of the subject, write {#} for what the filter's # matched, or {+1}, {+2} for its + levels";

/** Any other name is taken for a header, and a message that lacks it is a dead letter. */
const NOT_HEADERS: readonly [RegExp, string][] = [
  [/^\s|\s$/, 'remove the spaces inside the braces'],
  [/^(\$|msg\.)?(subject|topic)$|^sub[a-z]{2,4}t$/i, 'the topic of the message is written {subject}'],
  [/^(msg\.)?(subject|topic)\W|^[\d+#*>]|^\$\d/i, PART_OF_SUBJECT],
  [/^(msg\.)?payload($|[.[])|^[$.]/i, 'a payload field is written {$.name}, and the whole payload {$}'],
  [/[[\]()|=?"']/, 'a placeholder is {subject}, {#}, {+1}, {$.field} or the name of a header, with no expression'],
];

/** A webhook has no address of its own. Its transport uses one to carry what the wildcards matched. */
export function addressFor(written: string, { spec, value }: PartEntry<SenderConfig>): string {
  return (value && spec?.sender?.impliedAddress?.(value.options as never)) ?? written;
}

/** What a binding needs to know of its source's filters: nothing, unless its address names a wildcard. */
export function wildcardFilters(address: string, filters: readonly string[] | undefined): string[] | undefined {
  return placeholdersOf(address).some(isWildcard) ? filters?.map(withoutShare) : undefined;
}

function wildcardProblem(name: string, filters: readonly string[]): string | undefined {
  if (filters.length === 0) return `{${name}} needs a topic filter with that wildcard, and this source has none`;
  const lacking = filters.find((filter) => wildcardLevel(name, withoutShare(filter)) < 0);
  const wanted = name === '#' ? '#' : `+ number ${name.slice(1)}`;
  return lacking && `{${name}} stands for what a wildcard matched, and the filter ${lacking} has no ${wanted}`;
}

function placeholderProblem(name: string, filters: readonly string[] | undefined): string | undefined {
  if (isWildcard(name)) return filters && wildcardProblem(name, filters);
  if (isPayloadField(name)) return parsePath(name) ? undefined : 'expected a payload field such as {$.a.b} or {$.a[0]}';
  return name === 'subject' ? undefined : NOT_HEADERS.find(([slip]) => slip.test(name))?.[1];
}

/** Why this sender cannot have this address template. `filters` are those of its source, if that is known. */
export function addressProblem(
  address: string,
  filters: readonly string[] | undefined,
  { spec, value: sender }: PartEntry<SenderConfig>,
): string | undefined {
  if (spec?.sender?.kind === 'stream') return undefined;
  if (/[{}]/.test(mapPlaceholders(address, () => '')))
    return 'a brace is unmatched or empty; write a placeholder such as {subject}';
  const problem = placeholdersOf(address)
    .map((name) => placeholderProblem(name, filters))
    .find(Boolean);
  const plain = mapPlaceholders(address, () => '{x}');
  return problem ?? topicSlip(plain) ?? (sender && spec?.sender?.checkAddress?.(plain, sender as SenderConfig<never>));
}
