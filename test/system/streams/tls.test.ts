import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:http2';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { hubConfig } from '../../stream/hub.ts';
import { makeCertificates } from '../../support/certificates.ts';
import { startGateway } from '../../support/gateway.ts';
import { cleanUp, scratchDir } from '../../support/scratch.ts';
import { freePort } from '../../support/server-process.ts';
import { openStream } from '../../support/sse.ts';
import { waitFor } from '../../support/wait.ts';

test('a reload turns TLS on in place, and over HTTP/2 a frozen stream harms no other on its connection', async () => {
  const { ca, serverCert, serverKey, clientKey } = makeCertificates(scratchDir());
  const listen = `127.0.0.1:${await freePort()}`;
  const withKey = (tls_key_file: string) =>
    hubConfig({ http: { listen, tls_cert_file: serverCert, tls_key_file }, sender: { write_timeout: '200ms' } });
  const gateway = await startGateway(hubConfig({ http: { listen } }));
  const plain = await openStream(`${gateway.url}/hub`);
  await expect(gateway.reload(withKey(clientKey))).rejects.toThrow(/tls_key_file is not the key of the certificate/);
  expect(plain.closed).toBe(false);
  await gateway.reload(withKey(serverKey));
  await waitFor(() => plain.closed);

  const session = connect(`https://${listen}`, { ca: readFileSync(ca) }).on('error', () => {});
  cleanUp(() => session.destroy());
  const open = (path: string) => session.request({ ':path': path }).on('error', () => {});
  const [frozen, reading] = [open('/hub'), open('/copy')];
  let wire = '';
  reading.on('data', (chunk) => {
    wire += chunk;
  });
  await Promise.all([once(frozen, 'response'), once(reading, 'response')]);
  expect(session.remoteSettings.maxConcurrentStreams).toBe(256);
  const post = (body: string) => text(session.request({ ':path': '/hub', ':method': 'POST' }).end(body));

  expect(await post('x'.repeat(1_000_000))).toContain('accepted');
  await gateway.waitForLog(/within write_timeout/);
  expect(await post('x'.repeat(2_000_000))).toContain('larger than the limit');
  await post('1');
  await waitFor(() => wire.includes('"payload":1}'));
  expect(wire).toContain(`"${'x'.repeat(1_000_000)}"}\n\n`);
});
