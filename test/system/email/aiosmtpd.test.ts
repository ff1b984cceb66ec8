import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { makeCertificates } from '../../support/certificates.ts';
import { type Loose, startGateway } from '../../support/gateway.ts';
import { connectMqtt } from '../../support/mqtt.ts';
import { cleanUp, scratchDir } from '../../support/scratch.ts';
import { freePort } from '../../support/server-process.ts';
import { waitFor } from '../../support/wait.ts';

test('an alert raised while the mail server is down arrives once it is back, over STARTTLS with a login', async () => {
  const { ca, serverCert, serverKey } = makeCertificates(scratchDir());
  const port = await freePort();
  const mail = {
    url: `smtp://127.0.0.1:${port}`,
    username: 'box@example.com',
    password: 'lovelace',
    tls: { ca_cert_file: ca },
  };
  const alert = { id: 'warm', topic: 'cold/+', field: 't', above: 8, message: '{$.room}: {value} °C' };
  const gateway = await startGateway({
    broker: {},
    remotes: { mail },
    alerts: [{ ...alert, to: { email: 'ada@example.com' } }],
  });
  const room = 'Kühlraum\r\n.\r\nBcc: eve@example.com';
  await (await connectMqtt(gateway.mqttPort)).publishAsync('cold/1', JSON.stringify({ t: 9, room }));
  await gateway.waitForLog('link is down');

  const script = fileURLToPath(new URL('server.py', import.meta.url));
  const server = spawn('/usr/bin/python3', [script, String(port), serverCert, serverKey], {
    stdio: ['ignore', 'pipe', 'ignore'],
  });
  cleanUp(() => server.kill());
  const mails: Loose[] = [];
  createInterface(server.stdout).on('line', (line) => mails.push(JSON.parse(line)));
  const first = await waitFor(() => mails[0]);
  expect(first).toMatchObject({ to: ['ada@example.com'], subject: 'Kühlraum', defects: 0 });
  expect(first.text).toMatch(new RegExp(`^${room}: 9 °C\r\n\\d{4}-\\d\\d-\\d\\d \\d\\d:\\d\\d:\\d\\d GMT`));
  expect(first.headers).not.toContain('Bcc');
});
