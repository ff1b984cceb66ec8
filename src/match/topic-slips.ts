// Text that MQTT allows in a topic, and that someone who wrote it in a config almost surely did not mean.
import { topicFilterProblem } from './topic.ts';

type Slips = readonly (readonly [RegExp, string])[];

const IN_ANY_TOPIC: Slips = [
  [/(^|\/)\s|\s($|\/)/, 'a level starts or ends with a space; remove it'],
  [/[\u00a0\u00ad\u200b\u200e\u200f\u2060\ufeff]/, 'it holds an invisible character; type it afresh'],
  [/^["'`“”‘’„]|["`“”]$/, 'the quotes would be part of the topic; use one pair of plain " quotes'],
  [/^(mqtts?|tcp|wss?):\/\//i, 'this is a URL; write only the topic, and put the server under remotes'],
];

const IN_A_FILTER: Slips = [
  ...IN_ANY_TOPIC,
  [/[#+][,; ]|[,;] [^/]*\//, 'write several filters as a list, such as [a/#, b/#]'],
  [/(^|[/.])\*|\*(\/|$)|(^|[/.])>$/, 'the wildcards are + for one level and # for all the rest, as in sensors/+/temp'],
  [/^[^/]*[.\\][#+]$|\\[#+]/, 'levels are separated by /, as in sensors/#'],
  [/(^|\/)\{[^/]*\}(\/|$)/, 'a filter takes no {placeholder}; write + there, and {+1} where its value is wanted'],
];

const slipIn = (slips: Slips, text: string): string | undefined => slips.find(([slip]) => slip.test(text))?.[1];

export const topicSlip = (topic: string): string | undefined => slipIn(IN_ANY_TOPIC, topic);

/** A level that really is spelled so is still reached with `+`. */
export const filterSlip = (filter: string): string | undefined => slipIn(IN_A_FILTER, filter);

/** Why a config should not hold this topic filter. */
export function writtenFilterProblem(filter: string): string | undefined {
  const unfinished = filter.endsWith('/') ? 'it ends with /; add # to take the topics below it' : undefined;
  return filterSlip(filter) ?? topicFilterProblem(filter) ?? unfinished;
}
