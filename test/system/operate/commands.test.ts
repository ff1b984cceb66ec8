import { join } from 'node:path';
import { expect, test } from 'vitest';
import { streamsConfig } from '../../operate/support.ts';
import { makeCertificates } from '../../support/certificates.ts';
import { ADMIN_KEY, runCli, startGateway } from '../../support/gateway.ts';
import { scratchDir } from '../../support/scratch.ts';

test('commands reach a TLS gateway on this box, and verify one that --url names', async () => {
  const { ca, serverCert, serverKey } = makeCertificates(join(scratchDir(), 'tls'));
  const gateway = await startGateway(
    streamsConfig(['a'], { http: { tls_cert_file: serverCert, tls_key_file: serverKey } }),
  );
  expect(JSON.parse((await gateway.cli(['status', '--json'])).stdout).https).toBe(true);
  const remote = ['status', '--url', `https://127.0.0.1:${gateway.port('http')}`, '--key', ADMIN_KEY];
  expect(await runCli(remote)).toMatchObject({ code: 1, stderr: expect.stringContaining('certificate') });
  expect((await runCli(remote, { env: { NODE_EXTRA_CA_CERTS: ca } })).code).toBe(0);
});

test('the login link is printed on a terminal, and never into a log', async () => {
  const onTerminal = ['--import', 'data:text/javascript,process.stdout.isTTY=true'];
  const gateway = await startGateway(streamsConfig(['a']), { nodeArgs: onTerminal });
  await gateway.waitForLog(new RegExp(`^${gateway.url}/.+`));
  const service = await startGateway(streamsConfig(['a']));
  await service.stop();
  expect(JSON.stringify(service.logs)).not.toContain(service.url);
});
