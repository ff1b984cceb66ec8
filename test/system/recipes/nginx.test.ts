import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { request } from 'node:https';
import { join } from 'node:path';
import { expect } from 'vitest';
import { makeCertificates } from '../../support/certificates.ts';
import { connectMqtt } from '../../support/mqtt.ts';
import { recipeTest, STREAM_KEY } from '../../support/recipe.ts';
import { cleanUp, scratchDir } from '../../support/scratch.ts';
import { freePort, spawnServer } from '../../support/server-process.ts';
import { waitFor } from '../../support/wait.ts';

async function startNginx(site: string) {
  const home = scratchDir();
  const paths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((use) => `${use}_temp_path ${home}/${use};`);
  const config = `daemon off; master_process off; pid ${home}/pid; error_log stderr notice; events {}
    http { ${paths.join(' ')} ${site} }`;
  writeFileSync(join(home, 'nginx.conf'), config);
  cleanUp((await spawnServer(['/usr/sbin/nginx', '-e', 'stderr', '-c', join(home, 'nginx.conf')], /getrlimit/)).kill);
}

recipeTest('nginx', 'the console, a stream and MQTT work through it, and none without a login', async (recipe) => {
  const { ca, serverCert, serverKey } = makeCertificates(scratchDir());
  const [port, httpPort, wsPort] = [await freePort(), await freePort(), await freePort()];
  // As in the package's config, so that only nginx's headers keep anonymous clients out.
  const gateway = await recipe.startBox({ broker: { allow_anonymous: undefined } });
  recipe.replace({
    8080: httpPort,
    9001: wsPort,
    'listen 443': `listen 127.0.0.1:${port}`,
    'https://site.example.com': `https://127.0.0.1:${port}`,
    '/etc/letsencrypt/live/site.example.com/fullchain.pem': serverCert,
    '/etc/letsencrypt/live/site.example.com/privkey.pem': serverKey,
  });
  await gateway.adminJson('/broker/users', { json: { name: 'phone', password: 'the-phone-password' } });
  await recipe.configure('allowed_hosts');
  await startNginx(recipe.block('proxy_pass'));
  await recipe.run('curl', { env: { CURL_CA_BUNDLE: ca } });

  const tls = { ca: readFileSync(ca), servername: 'localhost' };
  const browser = { host: 'site.example.com', origin: 'https://site.example.com', 'content-type': 'application/json' };
  async function call(path, { body = undefined, headers = {} } = {}) {
    const options = { ...tls, method: body ? 'POST' : 'GET', headers: { ...browser, ...headers } };
    const sent = request(`https://127.0.0.1:${port}${path}`, options).on('error', () => {});
    cleanUp(() => sent.destroy());
    return (await once(sent.end(body), 'response'))[0].on('error', () => {});
  }
  expect((await call('/')).statusCode).toBe(200);
  expect((await call('/api/v1/admin/status')).statusCode).toBe(401);
  const [cookie] = (await call('/api/v1/session', { body: JSON.stringify({ secret: gateway.adminKey }) })).headers[
    'set-cookie'
  ];
  expect(cookie).toContain('Secure');
  expect((await call('/api/v1/admin/status', { headers: { cookie: cookie.split(';')[0] } })).statusCode).toBe(200);

  expect((await call('/events/all')).statusCode).toBe(401);
  let events = '';
  (await call(`/events/all?token=${STREAM_KEY}`)).on('data', (chunk) => {
    events += chunk;
  });
  const webSocket = { protocol: 'wss', path: '/mqtt', wsOptions: { ...tls, headers: browser } };
  await expect(connectMqtt(port, webSocket)).rejects.toThrow(/not authorized|bad user/i);
  const posingAsLocal = { ...webSocket, wsOptions: { ...tls, headers: { host: 'localhost' } } };
  await expect(connectMqtt(port, posingAsLocal)).rejects.toThrow(/not authorized|bad user/i);
  const phone = await connectMqtt(port, { ...webSocket, username: 'phone', password: 'the-phone-password' });
  await phone.publishAsync('sensors/shed', '4.5', { qos: 1 });
  await waitFor(() => events.includes('"subject":"sensors/shed"'), 'the event');
});
