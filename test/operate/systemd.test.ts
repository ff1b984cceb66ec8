import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import pino from 'pino';
import { expect, test, vi } from 'vitest';
import { Gateway } from '../../src/app/gateway.ts';
import { statusLine } from '../../src/app/status-line.ts';
import { loadConfig } from '../../src/config/load.ts';
import { Systemd } from '../../src/platform/systemd.ts';
import { startGateway } from '../support/gateway.ts';
import { cleanUp, scratchDir } from '../support/scratch.ts';
import { freePort } from '../support/server-process.ts';
import { fromMqtt, pipeline, toStream } from '../support/uplink-configs.ts';
import { waitFor } from '../support/wait.ts';
import { streamsText, verdict } from './support.ts';

/** A `systemd-notify` that writes down its arguments. The system tests run the real one. */
function notifyRecorder() {
  const directory = scratchDir();
  const record = join(directory, 'calls');
  writeFileSync(record, '');
  writeFileSync(join(directory, 'systemd-notify'), `#!/bin/sh\necho "$*" >> '${record}'\n`, { mode: 0o755 });
  const calls = (pattern = /./) =>
    readFileSync(record, 'utf8')
      .split('\n')
      .filter((call) => pattern.test(call));
  const env = {
    PATH: `${directory}:${process.env.PATH}`,
    NOTIFY_SOCKET: join(directory, 'unused'),
    WATCHDOG_USEC: '150000',
  };
  return { env, calls };
}

test('reports start, reload and stop, and feeds the watchdog on a quiet site with a dead uplink', async () => {
  const { env, calls } = notifyRecorder();
  const gateway = await startGateway(pipeline([fromMqtt(await freePort()), toStream()]), { env });
  await waitFor(() => calls(/^WATCHDOG=1 STATUS=Degraded: session upstream is down/).length >= 2);

  writeFileSync(gateway.configFile, 'routes: [');
  await verdict(gateway, () => gateway.child.kill('SIGHUP'));
  await waitFor(() => calls(/^READY/).length === 2);
  await gateway.stop();
  expect(calls(/^(READY|RELOADING|STOPPING)/)).toEqual([
    expect.stringMatching(/^READY=1 .*STATUS=.*0 readers, 0 dead letters; config \w{12}$/),
    expect.stringMatching(/^RELOADING=1 MONOTONIC_USEC=\d+$/),
    expect.stringMatching(/^READY=1 .*STATUS=Degraded: a new config was refused: .*bridge.yaml:1/),
    expect.stringMatching(/^STOPPING=1/),
  ]);
});

test('the watchdog goes hungry while routing is stuck, though timers still run', async () => {
  const { env, calls } = notifyRecorder();
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  cleanUp(() => vi.unstubAllEnvs());
  const log = pino({ enabled: false });
  const config = await loadConfig(streamsText(['a'], { bridge: { log_level: 'error' } }), {
    file: join(scratchDir(), 'bridge.yaml'),
    secrets: 'read',
  });
  const gateway = await Gateway.open(config.bridge.state_dir, log, { state: () => ({}) } as never);
  await gateway.apply(config);
  gateway.running = true;
  const systemd = new Systemd(
    { health: () => gateway.health(), statusLine: (health) => statusLine(gateway, 'abc', health) },
    log,
  );
  cleanUp(() => Promise.all([systemd.stopping(), gateway.stop()]));
  systemd.started();
  await waitFor(() => calls(/^WATCHDOG=1 STATUS=Running/).length > 0);

  const hungFlush = vi.spyOn(gateway.store, 'busyFor', 'get').mockReturnValue(3_600_000);
  await waitFor(() => calls(/STATUS=Unhealthy/).length >= 3);
  expect(calls(/WATCHDOG.*Unhealthy/)).toEqual([]);
  hungFlush.mockRestore();
  await waitFor(() => calls().at(-1)?.startsWith('WATCHDOG=1'));
});
