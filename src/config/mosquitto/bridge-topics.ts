import { writtenFilterProblem } from '../../match/topic-slips.ts';
import { overlaps } from '../flows/overlap.ts';
import { type Block, type Line, leave, refuse, wordsOf } from './block.ts';

/** `topic PATTERN [DIRECTION [QOS [LOCAL-PREFIX [REMOTE-PREFIX]]]]` */
interface Topic {
  line: Line;
  pattern: string;
  direction: string;
  qos: number;
  local: string;
  remote: string;
}

function readTopic(line: Line): Topic | undefined {
  const words = wordsOf(line).map((word) => (word === '""' ? '' : word));
  const comment = words.findIndex((word, index) => index > 0 && word.startsWith('#'));
  const [pattern = '', direction = 'out', qos = '0', local = '', remote = ''] =
    comment < 0 ? words : words.slice(0, comment);
  if (!/^(in|out|both)$/i.test(direction)) refuse(line, 'expected in, out or both after the pattern');
  if (!/^[012]$/.test(qos)) refuse(line, 'expected a QoS of 0, 1 or 2 after the direction');
  const problem = /[{}]/.test(local + remote + pattern)
    ? 'a brace would be taken for a placeholder'
    : (writtenFilterProblem(local + pattern) ?? writtenFilterProblem(remote + pattern));
  if (problem) return leave(line, problem);
  line.carried = true;
  return { line, pattern, direction: direction.toLowerCase(), qos: Number(qos), local, remote };
}

/** For a line that bridges local topics such as `$aws/things/a`: `$aws/#`. */
export function reservedTopics(line: Line): string[] {
  const topic = line.key === 'topic' && readTopic({ ...line });
  const [first = ''] = topic ? (topic.local + topic.pattern).split('/') : [];
  return /^\$(?!(SYS|share|queue)$)/.test(first) ? [`${first}/#`] : [];
}

/** The address that swaps one prefix for the other. */
function swapped(pattern: string, from: string, to: string): string {
  if (from === to) return '{subject}';
  if (from === '') return `${to}{subject}`;
  let plus = 0;
  return to + pattern.replace(/[+#]/g, (wildcard) => (wildcard === '#' ? '{#}' : `{+${++plus}}`));
}

function oneWay(topics: readonly Topic[], direction: 'in' | 'out', name: string): object[] {
  const earlier: string[] = [];
  return topics
    .filter((topic) => topic.direction === direction || topic.direction === 'both')
    .flatMap(({ line, pattern, qos, local, remote }) => {
      const [from, to] = direction === 'out' ? [local, remote] : [remote, local];
      const filter = from + pattern;
      if (earlier.includes(filter)) return leave(line, 'another line has the same topics') ?? [];
      const except = earlier.filter((other) => overlaps(other, filter));
      earlier.push(filter);
      const topic = swapped(pattern, from, to);
      const atMostOnce = qos === 0 && { qos };
      const leftOut = except.length > 0 && { except };
      return direction === 'out'
        ? { from: filter, ...leftOut, to: { remote: name, topic, ...atMostOnce } }
        : { from: { remote: name, topic: filter, ...atMostOnce }, ...leftOut, to: { topic } };
    });
}

/** A flow for each direction of each `topic` line of a bridge. */
export function flowsOf(bridge: Block, name: string): object[] {
  // Mosquitto passes a message on once, renamed by the first line that matches it and has a prefix.
  const keepsName = ({ local, remote }: Topic): number => Number(local + remote === '');
  const topics = bridge.lines
    .flatMap((line) => (line.key === 'topic' && readTopic(line)) || [])
    .sort((a, b) => keepsName(a) - keepsName(b));
  return [...oneWay(topics, 'out', name), ...oneWay(topics, 'in', name)];
}
