import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { askHolder } from '../../../src/app/instance-lock.ts';
import { streamsConfig } from '../../operate/support.ts';
import { makeCertificates } from '../../support/certificates.ts';
import { ADMIN_KEY, PROGRAM, prepareGateway, runCli, startGateway } from '../../support/gateway.ts';
import { cleanUp, scratchDir } from '../../support/scratch.ts';
import { spawnServer } from '../../support/server-process.ts';
import { waitFor } from '../../support/wait.ts';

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

test('on a terminal it prints the login link, and it stops when the terminal closes', async () => {
  const { configFile, stateDir } = prepareGateway(streamsConfig(['a']));
  const command = `exec '${process.execPath}' '${PROGRAM}' --config '${configFile}'`;
  const terminal = await spawnServer(['script', '-qfc', command, '/dev/null'], /http:\/\/127.0.0.1:\d+\/#\/login\/\S+/);
  const holder = await askHolder(stateDir);
  cleanUp(async () => (await askHolder(stateDir)) && process.kill(holder?.pid as number, 'SIGKILL'));
  await terminal.kill();
  await waitFor(() => !existsSync(join(stateDir, 'gateway.sock')), 'a clean stop');
});

test('the login link never reaches a log', async () => {
  const service = await startGateway(streamsConfig(['a']));
  await service.stop();
  expect(JSON.stringify(service.logs)).not.toContain('login');
});
