import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { cutOffs } from '../../src/features/cut-offs.ts';
import { httpSchema } from '../../src/http/config.ts';
import { type GatewayProcess, startGateway } from '../support/gateway.ts';
import { health, runningHash, sha256, streamsConfig, streamsText, verdict } from './support.ts';

const [A, AB, ABC] = [streamsText(['a']), streamsText(['a', 'b']), streamsText(['a', 'b', 'c'])];

const put = async (gateway: GatewayProcess, query: string, body: string) =>
  (await gateway.admin(`/config?${query}`, { method: 'PUT', body })).status;

test('a placeholder outlasts a restart, but never brings back a secret that was replaced', async () => {
  const config = streamsConfig(['a']);
  config.senders[0].options.api_key = 'the-key-that-has-leaked';
  const gateway = await startGateway(config);
  const { text, hash } = await gateway.adminJson('/config');
  await gateway.kill();
  await gateway.start();
  expect(await put(gateway, `base=${hash}`, text)).toBe(200);

  await gateway.reload(text.replace(/(?<= api_key: ).*/, 'the-key-that-replaces-it'));
  expect(await put(gateway, `base=${hash}`, text)).toBe(409);
  expect(await put(gateway, '', text)).toBe(422);
  const latest = (await gateway.adminJson('/config')).text;
  for (const slip of [latest.replace(/__\n/, '_\n'), latest.replace('__secret', '_secret')])
    expect(await put(gateway, '', slip)).toBe(422);
  expect(readFileSync(gateway.configFile, 'utf8')).toContain('the-key-that-replaces-it');
});

test('a rollback and an update act only on what their caller saw, a refused hand edit included', async () => {
  const gateway = await startGateway(A);
  const rollBack = async (query: string) =>
    (await gateway.admin(`/config/rollback?${query}`, { method: 'POST' })).status;
  await gateway.reload(AB);
  const seen = `base=${sha256(AB)}&to=${sha256(A)}`;
  await gateway.reload(ABC);
  expect(await rollBack(seen)).toBe(409);
  await gateway.reload(AB);
  expect(await rollBack(seen)).toBe(409);

  const edit = `${AB}oops: [\n`;
  await verdict(gateway, () => gateway.writeConfig(edit));
  const { text, hand_edit } = await gateway.adminJson('/config');
  expect(hand_edit).toEqual({ hash: sha256(edit), text: `${text}oops: [\n` });
  expect(await put(gateway, `base=${sha256(AB)}`, A)).toBe(409);
  expect(await rollBack(`base=${sha256(AB)}`)).toBe(409);
  expect(readFileSync(gateway.configFile, 'utf8')).toBe(edit);

  // Dismissing a refused request must not hide the refused file.
  expect(await put(gateway, '', 'oops: 1')).toBe(422);
  expect((await gateway.adminJson('/config/refusal', { method: 'DELETE' })).refusal.source).toBe('file');
  expect(await put(gateway, `base=${sha256(AB)}&over=${hand_edit.hash}`, A)).toBe(200);
  expect(await runningHash(gateway)).toBe(sha256(A));

  expect(await put(gateway, '', 'oops: 1')).toBe(422);
  // As when the watcher is late to see the save before it. Nothing should follow, so there is no event to wait for.
  gateway.writeConfig(A);
  await sleep(300);
  expect((await health(gateway)).causes).toEqual(['config_refused']);
  await gateway.adminJson('/config/refusal', { method: 'DELETE' });
  expect(await health(gateway)).toEqual({ status: 'ok', causes: [] });

  const { lines } = await gateway.adminJson('/log');
  expect(lines.at(-1)).toMatchObject({
    level: 'error',
    message: 'config refused',
    details: expect.stringContaining('oops'),
  });
  expect(lines.map(({ message }: { message: string }) => message)).toContain('ready');
});

test.each([
  [{}, []],
  [{ listen: '[::]:8080', stream_listen: ':8081', cors_origins: ['http://a'] }, []],
  [{ admin_api_key: 'another-key-for-the-tests' }, [/admin key changes/]],
  [{ admin_api_key: undefined }, [/admin\.key/]],
  [{ listen: '0.0.0.0:80' }, [/moves to 0.0.0.0:80$/]],
  [{ listen: '127.0.0.1:8080' }, [/only the box itself/]],
  [{ admin_addr: '127.0.0.1:9000' }, [/127.0.0.1:9000, which only/]],
  [{ tls_cert_file: 'c', tls_key_file: 'k' }, [/https/]],
  [{ allowed_hosts: [] }, [/no longer open at shed.example.org/]],
])('a visitor is warned of %j with %s', (change, warnings) => {
  const http = {
    listen: '0.0.0.0:8080',
    admin_api_key: 'admin-key-for-the-tests',
    allowed_hosts: ['shed.example.org'],
  };
  const visitor = { host: 'shed.example.org:8080', address: '192.0.2.7' };
  expect(cutOffs(httpSchema.parse(http), httpSchema.parse({ ...http, ...change }), visitor)).toEqual(
    warnings.map((pattern) => expect.stringMatching(pattern)),
  );
});
