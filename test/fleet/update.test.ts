import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Download } from '../../src/features/fleet/download.ts';
import { cleanUp, scratchDir } from '../support/scratch.ts';
import { waitFor } from '../support/wait.ts';
import { playInstaller } from '../updates/installer.ts';
import { openFleet, sha256, startOwnCentre } from './support.ts';

const BUNDLE = randomBytes(300_000);
const THIRD = BUNDLE.length / 3;

/** Each request takes the next behaviour. `break` and `hang` send a third of the bundle first. */
async function serveBundle(...script: ('break' | 'hang' | 'ignore range' | number)[]) {
  const offsets: number[] = [];
  const server = createServer((request, response) => {
    const step = script.shift();
    const from = step === 'ignore range' ? 0 : Number(/\d+/.exec(request.headers.range ?? '0')?.[0]);
    offsets.push(from);
    if (typeof step === 'number') return void response.writeHead(step).end();
    response.writeHead(from > 0 ? 206 : 200, { 'content-length': BUNDLE.length - from });
    if (step === 'break') response.write(BUNDLE.subarray(from, from + THIRD), () => response.socket?.end());
    else if (step === 'hang') response.write(BUNDLE.subarray(from, from + THIRD));
    else response.end(BUNDLE.subarray(from));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  cleanUp(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/system.raucb`, offsets };
}

test('a bundle is fetched through a broken link and a power cut, and followed through the restart', async () => {
  const fleet = await openFleet((await startOwnCentre()).port);
  const installer = playInstaller();
  const [shed] = await Promise.all([fleet.startSite('shed', undefined, installer), fleet.startSite('barn')]);
  const { url, offsets } = await serveBundle('ignore range', 'break', 'hang');
  const update = (...args: string[]) => fleet.cli('update', url, '--signing-key', fleet.key.file, ...args);

  const updated = update('--site', 'shed', '--allow-older');
  const partial = join(shed.stateDir, 'fleet-download.raucb');
  await waitFor(() => offsets.length === 3 && statSync(partial).size === (offsets[2] as number) + THIRD);
  const { size } = statSync(partial);
  await shed.kill();
  await shed.start();
  const { request, bundle, report } = await installer.takeRequest(shed.stateDir);
  expect([request.allow_older, bundle.equals(BUNDLE), offsets[3]]).toEqual([true, true, size]);
  report('restarting');
  await fleet.until('shed', ({ system_update }) => system_update.state === 'restarting');
  await shed.restart();
  report('confirmed');
  expect(await updated).toMatchObject({ code: 0, stdout: '1 confirmed\n' });
  expect(existsSync(partial)).toBe(false);

  const copy = join(scratchDir(), 'system.raucb');
  writeFileSync(copy, BUNDLE);
  expect(await update('--site', 'shed', 'barn', '--bundle', copy)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/shed: confirmed\n.*barn: refused: only the appliance image/s),
  });
  expect(offsets).toHaveLength(4);
});

test('a download mends a spoiled start, and ends on a refusal or on other content', async () => {
  const download = async ({ url }: { url: string }, onDisk = Buffer.alloc(0), content = BUNDLE) => {
    const file = join(scratchDir(), 'part');
    writeFileSync(file, onDisk);
    const watch = { signal: new AbortController().signal, onProgress() {} };
    await new Download({ url, bytes: content.length, sha256: sha256(content) }, watch).to(file);
    return statSync(file).size;
  };
  expect(await download(await serveBundle(), Buffer.alloc(THIRD))).toBe(BUNDLE.length);
  expect(await download(await serveBundle(503, 'ignore range'), BUNDLE.subarray(0, THIRD))).toBe(BUNDLE.length);
  await expect(download(await serveBundle(404))).rejects.toThrow('the server answered 404');
  for (const bytes of [THIRD, BUNDLE.length, 2 * BUNDLE.length])
    await expect(download(await serveBundle(), undefined, randomBytes(bytes))).rejects.toThrow(/not the one that was/);
});
