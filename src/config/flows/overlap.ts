// A broker may send a message once for each subscription that it matches. So no two subscriptions of a remote overlap.
import { withoutShare } from '../../connectors/mqtt/topics.ts';

const isWild = (level: string | undefined): boolean => level === '+' || level === '#';

/** `$share/GROUP/`, or nothing. */
export const shareOf = (filter: string): string => filter.slice(0, filter.length - withoutShare(filter).length);

/** Whether any topic matches both. */
export function overlaps(one: string, other: string): boolean {
  const [a, b] = [withoutShare(one).split('/'), withoutShare(other).split('/')];
  if ((isWild(a[0]) && b[0]?.startsWith('$')) || (isWild(b[0]) && a[0]?.startsWith('$'))) return false;
  for (let index = 0; index < Math.max(a.length, b.length); index++) {
    const [left, right] = [a[index], b[index]];
    if (left === '#' || right === '#') return true;
    if (left === undefined || right === undefined) return false;
    if (left !== right && left !== '+' && right !== '+') return false;
  }
  return true;
}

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
      shareOf(other.topic) === shareOf(topic.topic) && overlaps(other.topic, topic.topic);
    for (let at = wild.findIndex(meets); at >= 0; at = wild.findIndex(meets)) {
      const [other] = wild.splice(at, 1) as [Topic];
      topic = { ...join(other, topic), topic: covering(other.topic, topic.topic) };
    }
    (isExact(topic) ? exact : wild).push(topic);
  }
  return [...wild, ...exact].sort((a, b) => (a.topic < b.topic ? -1 : 1));
}
