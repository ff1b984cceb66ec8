// One errand on each page of the console, for conditions.test.ts to run under each condition.
import { readFileSync } from 'node:fs';
import { type Loose, shippedConfig, startGateway } from '../../support/gateway.ts';
import { connectMqtt } from '../../support/mqtt.ts';
import { freePort } from '../../support/server-process.ts';
import { waitFor } from '../../support/wait.ts';
import { playInstaller } from '../../updates/installer.ts';

/** A button's name, text to type into a field, or a file to give to a button. */
export type Step = string | { field: string; text: string } | { button: string; file: Buffer };

export interface Errand {
  place: string;
  /** The last one writes. */
  steps: Step[];
  /** Matches the method and path of the request that writes. */
  write: RegExp;
  /** How often it has taken effect. */
  times(): Promise<number | boolean>;
  /** What a second tab says when it tries the same from a view that is out of date. */
  second: RegExp;
  /** The second tab's wish is a new one, which counts too. */
  addsUp?: boolean;
}

export async function startSite() {
  const installer = playInstaller();
  const config: Loose = {
    ...shippedConfig(),
    http: { listen: `127.0.0.1:${await freePort()}` },
    broker: { listen: `127.0.0.1:${await freePort()}` },
    history: {},
    alerts: [{ id: 'warm', topic: 'cold/+', above: 8 }],
  };
  config.routes[0].resolver.default_binding = undefined;
  const gateway = await startGateway(config, installer);
  const device = await connectMqtt(gateway.mqttPort);
  await device.subscribeAsync('cmnd/#');
  const publish = (topic: string, payload: string, retain = false) =>
    device.publishAsync(topic, payload, { qos: 1, retain });
  const get = (path: string) => gateway.adminJson(path);
  const inConfig = async (text: string) => readFileSync(gateway.configFile, 'utf8').split(text).length - 1;
  const addBoard = (name: string, tiles: Loose[], more = {}) =>
    gateway.adminJson('/boards', { json: { name, tiles, ...more } });
  const tilesOn = async (subject: string) =>
    (await get('/boards')).boards.flatMap(({ tiles }) => tiles).filter((tile) => tile.subject === subject).length;
  const CHANGED = /the config has changed meanwhile/i;

  const errands: Record<string, () => Promise<Errand>> = {
    async Live() {
      await publish('shed/probe', '{"celsius":18}');
      return {
        place: 'live/shed%2Fprobe',
        steps: ['Pin', { field: 'Unit', text: '°C' }, 'Pin'],
        write: /^(POST|PUT) .*boards/,
        times: () => tilesOn('shed/probe'),
        second: /Pinned to/,
        addsUp: true,
      };
    },
    async History() {
      await publish('attic', '31');
      return {
        place: `history/${encodeURIComponent('[{"subject":"attic","field":"$"}]')}`,
        steps: ['Week', 'Alert', { field: 'Limit', text: '40' }, 'Add alert'],
        write: /^PUT .*config/,
        times: () => inConfig('above: 40'),
        second: /another alert has this id/,
      };
    },
    async Boards() {
      const { id } = await addBoard(
        'Shed',
        ['old', 'kept'].map((subject) => ({ subject, field: '$', kind: 'value' })),
      );
      return {
        place: `boards/${id}`,
        steps: ['Edit', 'Remove tile'],
        write: /^PUT .*boards/,
        times: async () => 2 - (await tilesOn('old')) - (await tilesOn('kept')),
        second: /this tile has been removed meanwhile/i,
      };
    },
    async Wall() {
      const bell = { label: 'Ring', field: '$', kind: 'button', command: { topic: 'cmnd/bell', payload: '1' } };
      const { id, key } = await addBoard('Wall', [bell], { control: true });
      return {
        place: `wall/${id}/${key}`,
        steps: ['Ring'],
        write: /^POST .*command/,
        times: async () => (await get('/commands')).commands.length,
        second: /^Sent$/,
        addsUp: true,
      };
    },
    async Alerts() {
      await publish('cold/a', '9');
      await waitFor(async () => (await get('/alerts')).alerts.length > 0);
      return {
        place: 'alerts',
        steps: ['Forget', 'Forget'],
        write: /^POST .*forget/,
        times: async () => (await get('/alerts')).alerts.length === 0,
        second: /This alert is not firing now/,
      };
    },
    Flow: async () => ({
      place: 'flow',
      steps: ['Use sse-temperature in your page', 'Make a stream', 'Apply'],
      write: /^PUT .*config/,
      times: () => inConfig('/events/page'),
      second: CHANGED,
    }),
    async Devices() {
      const away = await connectMqtt(gateway.mqttPort, { clientId: 'sold', clean: false, protocolVersion: 4 });
      await away.subscribeAsync('orders', { qos: 1 });
      await away.endAsync();
      return {
        place: 'devices',
        steps: ['Forget', 'Forget'],
        write: /^DELETE .*sessions/,
        times: async () => (await get('/broker/sessions')).sessions.every(({ client_id }) => client_id !== 'sold'),
        second: /There is no session sold/,
      };
    },
    async 'Dead letters'() {
      await publish('sensors/other/1', '1');
      await waitFor(async () => (await get('/dlq')).count === 1);
      return {
        place: 'letters',
        steps: ['Purge all', 'Purge'],
        write: /^POST .*delete-by-filter/,
        times: async () => (await get('/dlq')).count === 0,
        second: /Deleted 0 dead letters/,
      };
    },
    async Queues() {
      const worker = await connectMqtt(gateway.mqttPort);
      for (const group of ['a', 'b']) await worker.subscribeAsync(`$share/${group}/$queue/orders`, { qos: 1 });
      await worker.endAsync();
      await publish('$queue/orders', '1');
      return {
        place: 'queues',
        steps: ['Remove', 'Remove'],
        write: /^DELETE .*groups/,
        times: async () => 2 - (await get('/queues')).queues[0].groups.length,
        second: /no group/,
      };
    },
    Config: async () => ({
      place: 'config',
      steps: [{ field: 'bridge.yaml', text: '# mine\n' }, 'Review and apply', 'Apply'],
      write: /^PUT .*config/,
      times: () => inConfig('# mine'),
      second: CHANGED,
    }),
    Variables: async () => ({
      place: 'config',
      steps: ['Variables', 'Add a variable', { field: 'Name', text: 'SITE' }, 'Save and apply'],
      write: /^PUT .*variables/,
      times: async () => (await get('/variables')).variables.length,
      second: /SITE is already set/,
    }),
    async System() {
      await gateway.admin('/config', { method: 'PUT', body: 'typo: 1' });
      return {
        place: 'system',
        steps: ['Dismiss'],
        write: /^DELETE .*refusal/,
        times: async () => (await get('/status')).config.refusal === undefined,
        second: /Everything is healthy/,
      };
    },
    Updates: async () => ({
      place: 'system',
      steps: [{ button: 'Install an update', file: Buffer.alloc(100_000, 'a system') }, 'Install'],
      write: /^POST .*install/,
      times: async () => (await get('/update')).update !== undefined,
      second: /Checking the bundle/,
    }),
    async Restore() {
      const file = Buffer.from(await (await gateway.admin('/backup')).arrayBuffer());
      return {
        place: 'system',
        steps: [{ button: 'Restore a backup', file }, 'Restore'],
        write: /^POST .*restore/,
        times: async () => (await get('/restore')).last !== null,
        second: /Restored the backup of/,
      };
    },
  };
  return { gateway, publish, errands, installer };
}
