import { expect, onTestFinished, test, vi } from 'vitest';
import { hideSecrets, maskSecrets, throttled } from '../../src/platform/log.ts';

test('a secret that holds another is masked whole, also as JSON spells it', () => {
  const secrets = ['hunter2', 'hunter2-and-"more"'];
  hideSecrets(secrets);
  expect(maskSecrets(secrets.join(' '))).toBe('*** ***');
  expect(maskSecrets(JSON.stringify(secrets))).toBe('["***","***"]');
});

test('a flood logs each cause once in 10 s with a count, and 256 causes at most', () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const lines = [];
  const log = throttled({ warn: (fields) => lines.push(fields) });
  for (let n = 0; n < 1000; n++) log.warn('same', {}, 'refused');
  vi.advanceTimersByTime(10_000);
  log.warn('same', {}, 'refused');
  expect(lines.splice(0)).toEqual([{}, { suppressed: 999 }]);

  for (let n = 0; n < 1000; n++) log.warn(`client ${n}`, {}, 'refused');
  expect(lines.splice(0)).toHaveLength(255);
  vi.advanceTimersByTime(10_000);
  log.warn('another', {}, 'refused');
  expect(lines).toHaveLength(1);
});
