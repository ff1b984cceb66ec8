import { expect, test } from 'vitest';
import { parseTime } from '../../src/core/time.ts';

const EIGHT = Date.UTC(2027, 0, 31, 8);

test.each([
  ['2027-01-31T08:00:00Z', EIGHT],
  ['2027-01-31t08:00z', EIGHT],
  ['2027-01-31 08:00:00.250Z', EIGHT + 250],
  ['2027-01-31T09:00:00+01:00', EIGHT],
  ['2027-01-31T09:00:00 01:00', EIGHT],
  ['2027-01-31', Date.UTC(2027, 0, 31)],
  [String(EIGHT), EIGHT],
  ['0', 0],
  ['2h', EIGHT - 7_200_000],
  ['2027-01-31T08:00:00', undefined],
  ['2027-01-31 08:00', undefined],
  ['2027-02-30', undefined],
  ['2027-13-01', undefined],
  ['yesterday', undefined],
  ['', undefined],
])('the time %j', (text, expected) => {
  expect(parseTime(text, EIGHT)).toBe(expected);
});
