import { withoutShare } from '../connectors/mqtt/topics.ts';
import type { SenderConfig } from '../connectors/spec.ts';
import { parsePath } from '../match/path.ts';
import { isPayloadField, isWildcard, mapPlaceholders, placeholdersOf, wildcardLevel } from '../pipeline/address.ts';
import type { PartEntry } from './declared.ts';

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
  return undefined;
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
  return problem ?? (sender && spec?.sender?.checkAddress?.(plain, sender as SenderConfig<never>));
}
