// A broker may send a message once for each subscription that it matches. So no two subscriptions of a remote overlap.
import { overlaps as filtersOverlap } from '../../broker/logins/filters.ts';
import { withoutShare } from '../../connectors/mqtt/topics.ts';

/** `$share/GROUP/`, or nothing. */
export const shareOf = (filter: string): string => filter.slice(0, filter.length - withoutShare(filter).length);

/** Thousands of filters may be compared with each other, and most differ before any wildcard. */
function differEarly(one: string, other: string): boolean {
  if (one.startsWith('$') || other.startsWith('$')) return false;
  let at = 0;
  while (at < one.length && one[at] === other[at] && one[at] !== '+') at++;
  const isPlain = (character: string | undefined): boolean =>
    character !== undefined && character !== '+' && character !== '#';
  return isPlain(one[at]) && isPlain(other[at]);
}

/** Whether any topic matches both. */
export const overlaps = (one: string, other: string): boolean =>
  !differEarly(one, other) && filtersOverlap(withoutShare(one), withoutShare(other));

/** The narrowest filter that matches all that two overlapping filters do. */
export function covering(one: string, other: string): string {
  const [a, b] = [one.split('/'), other.split('/')];
  const levels: string[] = [];
  for (let index = 0; index < Math.max(a.length, b.length) && levels.at(-1) !== '#'; index++) {
    const [left, right] = [a[index], b[index]];
    levels.push(left === '#' || right === '#' ? '#' : left === right ? (left as string) : '+');
  }
  return levels.join('/');
}

/** Joins subscriptions until none overlaps another of its share group. */
export function withoutOverlaps<Topic extends { topic: string }>(
  topics: readonly Topic[],
  join: (one: Topic, other: Topic) => Topic,
): Topic[] {
  // Filters with no wildcard overlap only if they are equal, and there may be thousands of them.
  const byFilter = new Map<string, Topic>();
  for (const topic of topics) {
    const same = byFilter.get(topic.topic);
    byFilter.set(topic.topic, same ? join(same, topic) : topic);
  }
  const isExact = ({ topic }: Topic): boolean => !/[+#]/.test(topic);
  const wild: Topic[] = [];
  const exact: Topic[] = [];
  for (let topic of [...byFilter.values()].sort((a, b) => Number(isExact(a)) - Number(isExact(b)))) {
    const meets = (other: Topic): boolean =>
      overlaps(other.topic, topic.topic) && shareOf(other.topic) === shareOf(topic.topic);
    for (let at = wild.findIndex(meets); at >= 0; at = wild.findIndex(meets)) {
      const [other] = wild.splice(at, 1) as [Topic];
      topic = { ...join(other, topic), topic: covering(other.topic, topic.topic) };
    }
    (isExact(topic) ? exact : wild).push(topic);
  }
  return [...wild, ...exact].sort((a, b) => (a.topic < b.topic ? -1 : 1));
}
