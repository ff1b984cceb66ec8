import fc from 'fast-check';
import { expect, test } from 'vitest';
import { matchesTopic, TopicTree, topicFilterProblem, topicNameProblem } from '../../src/match/topic.ts';
import { SEED } from './samples.ts';

function model(filter: string, topic: string) {
  if (topic.startsWith('$') && /^[+#]/.test(filter)) return false;
  const [wanted, levels] = [filter.split('/'), topic.split('/')];
  const open = wanted.at(-1) === '#';
  if (open) wanted.pop();
  if (open ? levels.length < wanted.length : levels.length !== wanted.length) return false;
  return wanted.every((level, index) => level === '+' || level === levels[index]);
}

const joined = (...names: string[]) =>
  fc.array(fc.constantFrom(...names), { minLength: 1, maxLength: 4 }).map((levels) => levels.join('/'));
// A subject that came over HTTP may hold wildcard characters.
const topics = joined('a', 'ab', '', '$s', '+', '#');
const filters = joined('a', 'ab', '', '$s', '+', '#').filter((filter) => !topicFilterProblem(filter));

test('a filter matches as the level-by-level model does', () => {
  fc.assert(
    fc.property(filters, topics, (filter, topic) => matchesTopic(filter, topic) === model(filter, topic)),
    { ...SEED, numRuns: 10_000 },
  );
});

test('the tree visits each matching filter once, and is empty when all are removed', () => {
  fc.assert(
    fc.property(fc.uniqueArray(filters, { maxLength: 20 }), fc.nat(10), topics, (all, removed, topic) => {
      const tree = new TopicTree<string>();
      for (const filter of all) tree.add(filter, filter);
      for (const filter of all.slice(0, removed)) tree.remove(filter, filter);
      const visited: string[] = [];
      tree.forEachMatch(topic, (filter) => visited.push(filter));
      const expected = all.slice(removed).filter((filter) => model(filter, topic));
      expect(visited.sort()).toEqual(expected.sort());
      for (const filter of all) tree.remove(filter, filter);
      expect(tree.empty).toBe(true);
    }),
    SEED,
  );
});

test.each([
  ['', 'empty'],
  ['a/#/b', 'last level'],
  ['a#', 'last level'],
  ['a/+b', 'whole level'],
  ['a\0', 'control character U+0000'],
  ['a/'.repeat(200), '128 levels'],
  ['é'.repeat(40_000), '65535 bytes'],
])('bad filter %# is refused with its cause', (filter, cause) => {
  expect(topicFilterProblem(filter)).toContain(cause);
});

test('a topic name may have spaces and empty levels, but no wildcard', () => {
  expect(topicNameProblem('/Süd Haus//tür')).toBeUndefined();
  expect(topicNameProblem('a/+')).toContain('wildcard');
});

test.each([
  ['k/a\r', 'control character U+000D'],
  ['\u007f', 'control character U+007F'],
  ['\u0085', 'control character U+0085'],
  ['\ufdd0', 'invalid character U+FDD0'],
  ['\u{1ffff}', 'invalid character U+1FFFF'],
  ['\ud83d', 'invalid character U+D83D'],
  ['/'.repeat(200), '200 levels'],
])('topic %#, which common clients hang up on, is refused', (topic, cause) => {
  expect(topicNameProblem(topic)).toContain(cause);
});

test('every other character is allowed', () => {
  expect(topicNameProblem('\u00a0\ufeff\ufffd/🌡️')).toBeUndefined();
});
