import { expect, test } from 'vitest';
import { Message, RUN_ID } from '../../src/core/message.ts';

test("a message's id is its run, a letter for the number of digits, and its number", () => {
  const idOf = (sequence) => new Message({ subject: 't', payload: Buffer.alloc(0), sequence }).id;
  expect([9, 10, 99, 100, 101, 999, 1000, 100, 12_345_678_905].map(idOf)).toEqual(
    ['a9', 'b10', 'b99', 'c100', 'c101', 'c999', 'd1000', 'c100', 'k12345678905'].map((end) => `${RUN_ID}-${end}`),
  );
});
