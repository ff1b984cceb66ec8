import { execFileSync } from 'node:child_process';
import {
  closeSync,
  constants,
  existsSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  readlinkSync,
} from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { health, streamsConfig } from '../../operate/support.ts';
import { type GatewayProcess, prepareGateway } from '../../support/gateway.ts';
import { connectMqtt } from '../../support/mqtt.ts';
import { cleanUp, scratchDir } from '../../support/scratch.ts';
import { spawnServer } from '../../support/server-process.ts';
import { openStream } from '../../support/sse.ts';
import { openStore } from '../../support/store.ts';
import { waitFor } from '../../support/wait.ts';

/**
 * The state folder is ext4 on a loop device, in a mount namespace that ends with the test. The device fails every write
 * while its backing file is immutable, which takes a second ext4 around that file.
 */
async function gatewayOnCard(mkfsOptions: string, mountOptions: string) {
  const directory = scratchDir();
  for (const name of ['state', 'slot']) mkdirSync(join(directory, name));
  const holder = await spawnServer(['unshare', '--mount', 'sh', '-c', 'echo ready && exec sleep infinity'], /ready/);
  cleanUp(holder.kill);
  const enter = ['--target', String(holder.pid), '--mount'];
  const run = (script: string) => execFileSync('nsenter', [...enter, 'sh', '-ec', `cd ${directory}; ${script}`]);
  const mount = `mount -o loop,${mountOptions} slot/card state`;
  run(`truncate -s 96M slot.img; mkfs.ext4 -q slot.img; mount -o loop slot.img slot
    truncate -s 64M slot/card; mkfs.ext4 -q -b 4096 ${mkfsOptions} slot/card; ${mount}`);
  const card = {
    fail: () => run('chattr +i slot/card'),
    mend: () => run('chattr -i slot/card'),
    /** Drops the page cache too, so that only what reached the card is left. */
    async reboot() {
      // The process that reads configs inherits LMDB's descriptor, and ends a moment after the gateway.
      await waitFor(() => run('umount state 2>&1'), 'the card to be let go');
      run(`chattr -i slot/card; e2fsck -p slot/card >/dev/null || [ $? = 1 ]; ${mount}`);
    },
  };
  const gateway = prepareGateway(streamsConfig(['a']), { directory, prefix: ['nsenter', ...enter] });
  return { card, gateway: await gateway.start() };
}

/** Whether it was acknowledged. */
async function store(gateway: GatewayProcess, payload: string) {
  const client = await connectMqtt(gateway.mqttPort);
  const refusal = await client.publishAsync('$queue/jobs', payload, { qos: 1 }).then(
    () => undefined,
    ({ code }) => code,
  );
  await client.endAsync();
  expect([undefined, 0x97]).toContain(refusal);
  return refusal === undefined;
}

async function readQueue(gateway: GatewayProcess, count: number) {
  const worker = await connectMqtt(gateway.mqttPort);
  const properties = { userProperties: { ack: 'manual' } };
  await worker.subscribeAsync('$queue/jobs', { qos: 1, properties });
  await worker.waitForMessages(count);
  await worker.endAsync();
  return worker.payloads();
}

async function expectRefusing(gateway: GatewayProcess, held: string[]) {
  for (const payload of ['refused', 'refused'.repeat(25_000)]) expect(await store(gateway, payload)).toBe(false);
  expect(await health(gateway)).toEqual({ status: 'degraded', causes: ['store_read_only'] });
  expect(await readQueue(gateway, held.length)).toEqual(held);
  const stream = await openStream(`${gateway.url}/events/a`);
  await (await connectMqtt(gateway.mqttPort)).publishAsync('sensors/a/x', '1', { qos: 1 });
  await stream.waitForMessages(1);
  expect((await gateway.admin('/backup')).status).toBe(200);
}

const BEFORE = ['one', 'two', 'three'];

test('a card that fails its writes for a while: nothing is falsely acknowledged, and the store comes back', async () => {
  const { card, gateway } = await gatewayOnCard('-O ^has_journal', 'errors=continue');
  for (const payload of BEFORE) expect(await store(gateway, payload)).toBe(true);
  card.fail();
  await expectRefusing(gateway, BEFORE);

  card.mend();
  await waitFor(() => store(gateway, 'after'));
  expect(await health(gateway)).toMatchObject({ status: 'ok' });
  expect(await store(gateway, 'last')).toBe(true);
  card.fail();
  await gateway.kill();
  await card.reboot();
  await gateway.start();
  expect(await readQueue(gateway, 5)).toEqual([...BEFORE, 'after', 'last']);
});

test('a card that the kernel turns read-only: the gateway runs on, stops cleanly, and keeps all it acknowledged', async () => {
  const { card, gateway } = await gatewayOnCard('', 'errors=remount-ro');
  for (const payload of BEFORE) expect(await store(gateway, payload)).toBe(true);
  card.fail();
  await expectRefusing(gateway, BEFORE);
  expect(await gateway.stop()).toBe(0);

  await card.reboot();
  await gateway.start();
  expect(await store(gateway, 'after')).toBe(true);
  expect(await readQueue(gateway, 4)).toEqual([...BEFORE, 'after']);
});

/** LMDB writes its root page through a synchronous descriptor of its own. This swaps that for one which cannot write. */
function breakRootWrites(file: string) {
  const synchronous = (fd: number) =>
    Number.parseInt(/flags:\s*(\d+)/.exec(readFileSync(`/proc/self/fdinfo/${fd}`, 'utf8'))[1], 8) & constants.O_DSYNC;
  const root = readdirSync('/proc/self/fd')
    .map(Number)
    .find((fd) => existsSync(`/proc/self/fd/${fd}`) && readlinkSync(`/proc/self/fd/${fd}`) === file && synchronous(fd));
  closeSync(root);
  const lower: number[] = [];
  for (let fd = openSync(file, 'r'); fd < root; fd = openSync(file, 'r')) lower.push(fd);
  for (const fd of lower) closeSync(fd);
}

test('a failed write of the root page, which LMDB takes as fatal, costs only its own commit', async () => {
  const { store, directory, reopen } = await openStore();
  const texts = (log) => log.read(0, 10).map(({ record }) => record.toString());
  const log = store.log('outbox');
  for (const text of BEFORE) await log.append(Buffer.from(text));
  breakRootWrites(join(directory, 'store.mdb'));
  await expect(log.append(Buffer.alloc(200_000))).rejects.toThrow('the disk fails to write');
  expect(texts(log)).toEqual(BEFORE);

  await waitFor(() => store.writable);
  await log.append(Buffer.from('after'));
  expect(texts((await reopen()).store.log('outbox'))).toEqual([...BEFORE, 'after']);
});
