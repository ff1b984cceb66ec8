import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Snippet } from '../../src/core/snippet.ts';
import { TextBytes } from '../../src/readings/text-bytes.ts';

test('any number is written as String writes it', () => {
  const decimal = fc
    .tuple(fc.maxSafeInteger(), fc.nat(16), fc.integer({ min: -22, max: 6 }))
    .map(([digits, cut, exponent]) => Number(`${Math.trunc(digits / 10 ** cut)}e${exponent}`));
  const edges = [0, -0, 1e-6, 9.99999e-7, 0.1 + 0.2, 9999.99999999999, 1e15 - 1, 1e15, 99_999_999_999_999.9, 1e21];
  const out = new TextBytes();
  const check = (numbers: number[]) => {
    for (const number of numbers) {
      out.number(number);
      out.snippet(new Snippet(' and then, next '));
    }
    out.text('größer');
    expect(out.take().toString()).toBe(`${numbers.map((number) => `${number} and then, next `).join('')}größer`);
  };
  check([...edges, ...Array(10_001).keys()]);
  const numbers = fc.array(fc.oneof(decimal, decimal, fc.double()), { minLength: 100, maxLength: 100 });
  fc.assert(fc.property(numbers, check), { seed: 18, numRuns: 300 });
});
