import { randomBytes } from 'node:crypto';
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Updater } from '../../src/features/updates/updater.ts';
import { runCli, shippedConfig, startGateway } from '../support/gateway.ts';
import { scratchDir } from '../support/scratch.ts';
import { freePort } from '../support/server-process.ts';
import { playInstaller } from './installer.ts';

const BYTES = randomBytes(2.5 * 2 ** 20);

function bundleFile() {
  const file = join(scratchDir(), 'system.raucb');
  writeFileSync(file, BYTES);
  return file;
}

test('the command sends a bundle, follows it through a restart, and ends with the outcome', async () => {
  const installer = playInstaller();
  const gateway = await startGateway(shippedConfig(), installer);
  const update = (...args: string[]) => runCli(['update', ...args, '--url', gateway.url, '--key', gateway.adminKey]);

  const refused = update(bundleFile());
  const first = await installer.takeRequest(gateway.stateDir);
  expect([first.request.allow_older, first.bundle.equals(BYTES)]).toEqual([false, true]);
  first.report('refused', { cause: 'it is older', older: true });
  expect(await refused).toMatchObject({ code: 1, stdout: expect.stringMatching(/it is older.*--allow-older/) });

  const allowed = update(bundleFile(), '--allow-older');
  const second = await installer.takeRequest(gateway.stateDir);
  expect(second.request.allow_older).toBe(true);
  second.report('restarting');
  expect((await gateway.admin('/update/uploads', { json: { bytes: 1 } })).status).toBe(409);
  await gateway.restart();
  second.report('confirmed');
  expect(await allowed).toMatchObject({ code: 0, stdout: expect.stringMatching(/^Updated to 1\.2\.0/) });
  expect((await update()).stdout).toMatch(/Running +slot a +1\.1\.0.*Idle +slot b +empty.*Updated to/s);
});

test('pieces may be sent again, and all else that is wrong with an upload is named', async () => {
  const installer = playInstaller();
  const gateway = await startGateway(shippedConfig(), installer);
  const answer = async (path: string, init: object) => {
    const reply = await gateway.admin(`/update/uploads${path}`, init);
    const { error, received } = await reply.json();
    return `${reply.status} ${error ?? received}`;
  };
  expect((await fetch(`${gateway.url}/api/v1/admin/update`)).status).toBe(401);
  expect(await answer('', { json: { bytes: 0 } })).toBe('400 the bundle is empty');
  expect(await answer('', { json: { bytes: 2 ** 31 } })).toMatch(/^413 .*\.raucb/);

  const { id } = await gateway.adminJson('/update/uploads', { json: { bytes: 6 } });
  const put = (offset: unknown, body: string, upload = id) =>
    answer(`/${upload}?offset=${offset}`, { method: 'PUT', body });
  expect([await put(0, 'abc'), await put(0, 'abc'), await put(2, 'cd')]).toEqual(['200 3', '200 3', '200 4']);
  expect(await put(5, 'f')).toBe('409 the next piece starts at offset 4');
  expect(await put(4, 'efg')).toMatch(/^400 .*6 bytes/);
  expect(await put(-1, 'e')).toMatch(/^4.. .*whole number/);
  expect(await put(4, 'ef', 'other')).toMatch(/^404 /);
  expect(await answer(`/${id}/install`, { json: {} })).toMatch(/^409 only 4 of/);
  await put(4, 'ef');
  await gateway.adminJson(`/update/uploads/${id}/install`, { json: {} });
  expect((await installer.takeRequest(gateway.stateDir)).bundle.toString()).toBe('abcdef');
});

test('another feature installs from a stream, and one that fails leaves nothing on the card', async () => {
  const [installer, directory] = [playInstaller(), scratchDir()];
  const updater = new Updater(installer.stateFile, directory);
  async function* source(isCut: boolean) {
    yield BYTES.subarray(0, 1000);
    expect((await updater.state()).upload).toMatchObject({ received: 1000, bytes: BYTES.length });
    if (isCut) throw new Error('the link is down');
    yield BYTES.subarray(1000);
  }
  await expect(updater.installFrom(source(true), { bytes: BYTES.length })).rejects.toThrow('the link is down');
  expect(readdirSync(directory)).toEqual([]);

  const { id } = await updater.installFrom(source(false), { bytes: BYTES.length });
  const { request, bundle } = await installer.takeRequest(directory);
  expect([request.id, bundle.equals(BYTES)]).toEqual([id, true]);
});

test('anywhere but on the image, the command says what to do instead', async () => {
  const gateway = await startGateway(shippedConfig());
  expect(await gateway.cli(['update'])).toMatchObject({ code: 1, stderr: expect.stringContaining('with apt') });
  expect(await gateway.cli(['update', gateway.directory])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('not a file'),
  });
});

test('a browser that names no port is sent to the console, until the config wants that port', async () => {
  const port = await freePort();
  const listening = (address: string) => ({ ...shippedConfig(), http: { listen: address } });
  const gateway = await startGateway(listening('0.0.0.0:0'), { env: { EDGEBRIDGE_REDIRECT_PORT: `${port}` } });
  const ask = () => fetch(`http://127.0.0.1:${port}/?a=b`, { redirect: 'manual' });
  expect((await ask()).headers.get('location')).toBe(`${gateway.url}/?a=b`);
  await gateway.reload(listening(`0.0.0.0:${port}`));
  expect((await ask()).status).toBe(200);
});
