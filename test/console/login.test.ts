import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { type GatewayProcess, prepareGateway, shippedConfig, startGateway } from '../support/gateway.ts';
import { waitFor } from '../support/wait.ts';

function logIn(gateway: GatewayProcess, secret: string, attempt?: string) {
  return fetch(`${gateway.url}/api/v1/session`, { method: 'POST', body: JSON.stringify({ secret, attempt }) });
}

async function cookieFor(gateway: GatewayProcess) {
  return (await logIn(gateway, gateway.adminKey)).headers.get('set-cookie')?.split(';')[0] as string;
}

async function statusWith(gateway: GatewayProcess, headers: Record<string, string>) {
  return (await fetch(`${gateway.url}/api/v1/admin/status`, { headers })).status;
}

test('the admin key buys a cookie that works only from the same origin, and ends with its streams at logout', async () => {
  const gateway = await startGateway({ ...shippedConfig(), http: { cors_origins: ['http://panel.test'] } });
  const reply = await logIn(gateway, gateway.adminKey);
  expect(await reply.json()).toEqual({});
  expect(reply.headers.get('set-cookie')).toMatch(/; HttpOnly; SameSite=Strict$/);
  expect(reply.headers.get('set-cookie')).not.toContain(gateway.adminKey);

  const cookie = await cookieFor(gateway);
  expect(await statusWith(gateway, { cookie: `other=1; ${cookie}` })).toBe(200);
  expect(await statusWith(gateway, { cookie, origin: 'http://panel.test' })).toBe(401);
  expect(await statusWith(gateway, { cookie: `${cookie}x` })).toBe(401);

  const feed = await fetch(`${gateway.url}/events?stream=$console`, { headers: { cookie } });
  expect(feed.status).toBe(200);
  await fetch(`${gateway.url}/api/v1/session`, { method: 'DELETE', headers: { cookie } });
  await feed.text();
  expect(await statusWith(gateway, { cookie })).toBe(401);
});

test('a login survives a power cut, but not a new admin key', async () => {
  const gateway = await startGateway(shippedConfig());
  const cookie = await cookieFor(gateway);
  await gateway.kill();
  await gateway.restart();
  expect(await statusWith(gateway, { cookie })).toBe(200);
  await gateway.restart({ ...shippedConfig(), http: { admin_api_key: 'another-key-for-the-tests' } });
  expect(await statusWith(gateway, { cookie })).toBe(401);
});

test('a login that a new admin key has ended stays ended when the old key comes back', async () => {
  const rotated = { http: { admin_api_key: 'another-key-for-the-tests' } };
  const gateway = await startGateway({});
  const [beforeReload, oldKey] = [await cookieFor(gateway), gateway.adminKey];
  const text = readFileSync(gateway.configFile, 'utf8');
  await gateway.reload(text.replace(oldKey, rotated.http.admin_api_key));
  const headers = { 'x-api-key': rotated.http.admin_api_key };
  await gateway.adminJson('/config/rollback', { method: 'POST', headers });
  expect(await statusWith(gateway, { cookie: beforeReload })).toBe(401);

  const beforeRestart = await cookieFor(gateway);
  await gateway.restart(rotated);
  await gateway.restart({});
  for (const cookie of [beforeReload, beforeRestart]) expect(await statusWith(gateway, { cookie })).toBe(401);
});

test('the first-boot code works once, however it is typed, and gives the admin key', async () => {
  const gateway = await startGateway(shippedConfig());
  const file = join(gateway.stateDir, 'login-code');
  writeFileSync(file, '');
  expect((await logIn(gateway, '')).status).toBe(401);
  writeFileSync(file, '\uFEFFK7QM-2XWD-9FHT\r\n');
  const replies = await Promise.all([1, 2].map(() => logIn(gateway, ' k7qm 2xwd9fht')));
  expect(replies.map(({ status }) => status).sort()).toEqual([200, 401]);
  expect(await replies.find(({ ok }) => ok)?.json()).toEqual({ admin_key: gateway.adminKey });
  expect(existsSync(file)).toBe(false);
  expect(JSON.stringify(gateway.logs)).not.toMatch(/k7qm/i);
});

test('whoever used the code may ask again for a lost answer, but not for a newer admin key', async () => {
  const gateway = await startGateway(shippedConfig());
  const [code, mine] = ['K7QM-2XWD-9FHT', 'a'.repeat(32)];
  writeFileSync(join(gateway.stateDir, 'login-code'), code);
  for (const _ of [1, 2])
    expect(await (await logIn(gateway, code, mine)).json()).toEqual({ admin_key: gateway.adminKey });
  for (const other of [undefined, 'b'.repeat(32)]) expect((await logIn(gateway, code, other)).status).toBe(401);
  expect((await logIn(gateway, 'another code', mine)).status).toBe(401);
  await gateway.reload(readFileSync(gateway.configFile, 'utf8').replace(gateway.adminKey, 'another-key-for-the-tests'));
  expect((await logIn(gateway, code, mine)).status).toBe(401);
});

test('on a terminal, a link is printed that works once', async () => {
  const asTerminal = ['--import', 'data:text/javascript,process.stdout.isTTY=true'];
  const gateway = await prepareGateway(shippedConfig(), { nodeArgs: asTerminal }).start();
  const link = await waitFor(() => gateway.logs.find(({ msg }) => msg.startsWith(`${gateway.url}/#/login/`))?.msg);
  const code = link.split('/').at(-1);
  expect(await (await logIn(gateway, code)).json()).toEqual({});
  expect((await logIn(gateway, code)).status).toBe(401);
});

test('wrong secrets are cut off after ten', async () => {
  const gateway = await startGateway(shippedConfig());
  const replies = await Promise.all(Array.from({ length: 12 }, () => logIn(gateway, 'wrong')));
  expect(replies.filter(({ status }) => status === 429)).toHaveLength(2);
});

test('the 65th login ends the oldest', async () => {
  const gateway = await startGateway({});
  const cookies = [await cookieFor(gateway), await cookieFor(gateway)];
  await Promise.all(Array.from({ length: 63 }, () => cookieFor(gateway)));
  expect(await Promise.all(cookies.map((cookie) => statusWith(gateway, { cookie })))).toEqual([401, 200]);
});
