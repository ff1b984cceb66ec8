import fc from 'fast-check';
import { expect, test } from 'vitest';
import { CLASH_START, merge } from '../../src/web/console/data/merge.ts';

test('an edit merged with no change, or with itself, is that edit', () => {
  const text = fc.array(fc.constantFrom('a', 'b', 'c', '')).map((lines) => lines.join('\n'));
  fc.assert(
    fc.property(text, text, (base, edit) => {
      expect([merge(base, edit, base), merge(base, base, edit), merge(base, edit, edit)]).toEqual([edit, edit, edit]);
    }),
    { seed: 20, numRuns: 300 },
  );
});

test('edits of different lines are both kept, and those of one line are both shown', () => {
  expect(merge('a\nb\nc\nd\n', 'A\nb\nc\nd\n', 'a\nb\nd\ne\n')).toBe('A\nb\nd\ne\n');
  expect(merge('a\nb\nc', 'a\nmine\nc', 'a\ntheirs\nc').split('\n')).toEqual([
    'a',
    CLASH_START,
    'mine',
    expect.stringMatching(/^=/),
    'theirs',
    expect.stringMatching(/^>/),
    'c',
  ]);
});
