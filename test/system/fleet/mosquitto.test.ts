import { readFileSync } from 'node:fs';
import { fleetScenarios } from '../../fleet/scenarios.ts';
import { passwordOf, SITES } from '../../fleet/support.ts';
import { startMosquitto } from '../../support/mosquitto.ts';
import { cleanUp } from '../../support/scratch.ts';

const manual = readFileSync(new URL('../../../docs/fleet.md', import.meta.url), 'utf8');
const acl = /^# \/etc\/mosquitto\/acl\n([^`]+)/m.exec(manual)?.[1]?.split('\n') as string[];

fleetScenarios(async () => {
  const users = Object.fromEntries(['operator', ...SITES].map((name) => [name, passwordOf(name)]));
  const mosquitto = await startMosquitto({ users, acl });
  cleanUp(() => mosquitto.stop());
  return mosquitto;
});
