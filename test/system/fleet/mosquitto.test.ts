import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { fleetScenarios } from '../../fleet/scenarios.ts';
import { loginOf, openFleet, passwordOf, SITES, sha256 } from '../../fleet/support.ts';
import { startGateway } from '../../support/gateway.ts';
import { startMosquitto } from '../../support/mosquitto.ts';
import { cleanUp } from '../../support/scratch.ts';
import { waitFor } from '../../support/wait.ts';

const manual = readFileSync(new URL('../../../docs/fleet.md', import.meta.url), 'utf8');
const acl = /^# \/etc\/mosquitto\/acl\n([^`]+)/m.exec(manual)?.[1]?.split('\n') as string[];

async function startCentre() {
  const users = Object.fromEntries(['operator', ...SITES].map((name) => [name, passwordOf(name)]));
  const mosquitto = await startMosquitto({ users, acl });
  cleanUp(() => mosquitto.stop());
  return mosquitto;
}

fleetScenarios(startCentre);

test('a site on MQTT 3.1.1 moves to another broker, unless a change on the box comes first', async () => {
  const [old, next] = await Promise.all([startCentre(), startCentre()]);
  const [fleet, moved] = await Promise.all([openFleet(old.port), openFleet(next.port)]);
  const original = fleet.template({ remote: { protocol_version: 'v3.1.1' } });
  const shed = await fleet.startSite('shed', original);
  const move = fleet.template({ remote: { protocol_version: 'v3.1.1', url: `mqtt://127.0.0.1:${next.port}` } });

  const interrupted = fleet.push(move, '--site', 'shed');
  await moved.until('shed', ({ last_update }) => last_update.state === 'on_trial');
  await shed.adminJson('/config/rollback', { method: 'POST' });
  expect((await interrupted).stderr).toContain('rolled back: a change on the box took its place');
  expect(await shed.runningHash()).toBe(sha256(original));

  await moved.push(move, '--site', 'shed', '--offline-wait', '0', '--signing-key', fleet.key.file);
  await fleet.push(move, '--site', 'shed', '--timeout', '1s');
  await moved.until('shed', ({ last_update }) => last_update.state === 'confirmed');
  expect([readFileSync(shed.configFile, 'utf8'), moved.status('shed').rejected]).toEqual([move, undefined]);

  const beside = await startGateway({
    broker: {},
    remotes: { central: { url: `mqtt://127.0.0.1:${next.port}`, ...loginOf('operator') } },
    flows: [{ from: { remote: 'central', topic: ['fleet/+/status', 'fleet/+/report'] }, to: { topic: '{subject}' } }],
  });
  const seen = async () => (await beside.adminJson('/fleet')).sites[0];
  await waitFor(async () => (await seen()).online);
  await shed.kill();
  await waitFor(async () => !(await seen()).online);
  expect(await seen()).toMatchObject({ name: 'shed', config: sha256(move) });
});
