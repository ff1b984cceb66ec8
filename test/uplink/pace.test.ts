import { expect, test } from 'vitest';
import { Pace } from '../../src/connectors/pace.ts';

/** Sends a backlog over a modelled link, and returns the share of its capacity used and the longest wait at the end. */
function drain(perSecond: number, roundTripMs: number) {
  const pace = new Pace();
  const flights: { sent: number; answered: number }[] = [];
  let linkFreeAt = 0;
  for (let answered = 0, now = 0; answered < 60_000; answered++) {
    while (flights.length - answered < pace.window) {
      linkFreeAt = Math.max(linkFreeAt, now) + 1000 / perSecond;
      flights.push({ sent: now, answered: linkFreeAt + roundTripMs });
    }
    now = flights[answered].answered;
    pace.acknowledged(now - flights[answered].sent);
  }
  const last = flights.slice(30_000, 60_000);
  const seconds = (flights[60_000].answered - last[0].answered) / 1000;
  return {
    used: last.length / seconds / perSecond,
    longestMs: Math.max(...last.map(({ sent, answered }) => answered - sent)),
  };
}

test.each([
  ['a LAN', 80_000, 0.2, 40],
  ['a distant server', 60_000, 50, 150],
  ['a satellite', 2000, 600, 2600],
  ['GPRS', 30, 700, 5000],
])('%s is kept full, and no message waits long', (_, perSecond, roundTripMs, longestMs) => {
  const result = drain(perSecond, roundTripMs);
  expect(result.used).toBeGreaterThan(0.9);
  expect(result.longestMs).toBeLessThan(longestMs);
});
