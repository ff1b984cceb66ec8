import { expect, test, vi } from 'vitest';
import { confirmWallClock, followWallClock } from '../../src/core/wall-clock.ts';
import { waitFor } from '../support/wait.ts';
import { startEngine } from './engine.ts';

const YEAR = 365 * 86_400_000;

test('what waits in an outbox when the clock is set leaves with the corrected time', async () => {
  const now = Date.now.bind(Date);
  const wrongClock = vi.spyOn(Date, 'now').mockImplementation(() => now() - YEAR);
  followWallClock({ id: 'boot', uptime: () => performance.now() }, []);
  const engine = await startEngine(['uplink']);
  engine.uplink.link.down('cut');
  const began = now();
  for (const subject of ['probe', 'stored']) await engine.deliver(subject);
  await engine.deliver('from elsewhere', { receivedAt: 1234 });
  const ended = now();
  wrongClock.mockRestore();
  confirmWallClock();
  engine.uplink.link.up();
  await waitFor(() => engine.uplink.got.length === 3);
  const times = engine.uplink.got.map(({ receivedAt }) => receivedAt);
  expect(times.pop()).toBe(1234);
  expect(times.map((time) => time > began - 1000 && time < ended + 1000)).toEqual([true, true]);
});
