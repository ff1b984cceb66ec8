import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { problems } from '../config/loading.ts';
import { makeCertificates } from '../support/certificates.ts';
import { type Loose, startGateway } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { scratchDir } from '../support/scratch.ts';
import { waitFor } from '../support/wait.ts';
import { refusal, startSmtp } from './smtp.ts';

test('a password goes only over TLS that can be verified, and a payload stays text in the headers', async () => {
  const { ca, serverCert, serverKey } = makeCertificates(scratchDir());
  const identity = { key: readFileSync(serverKey), cert: readFileSync(serverCert) };
  const [starttls, implicit, plain] = await Promise.all([
    startSmtp(identity),
    startSmtp({ ...identity, secure: true }),
    startSmtp({ disabledCommands: ['STARTTLS'], allowInsecureAuth: true }),
  ]);
  const login = { username: 'ada', password: 'lovelace' };
  const tls = { ca_cert_file: ca };
  const remotes = {
    starttls: { url: starttls.url, ...login, tls, from: 'Cold room <box@example.com>' },
    implicit: { url: implicit.url, ...login, tls },
    stranger: { url: implicit.url, ...login },
    stripped: { url: plain.url, ...login, tls },
    mistyped: { url: starttls.url, ...login, password: 'babbage', tls },
  };
  const to = Object.keys(remotes).map((via) => ({
    email: ['a@example.com', 'b@example.com'],
    via,
    subject: '{+1}: {$.note}',
  }));
  const gateway = await startGateway({ broker: {}, remotes, flows: [{ from: 's/+', to }] });
  const client = await connectMqtt(gateway.mqttPort);
  await client.publishAsync('s/1', JSON.stringify({ note: 'x\r\nBcc: c@example.com =?utf-8?q?y?=' }));

  const [[first], [second]] = await Promise.all([starttls.waitForMails(1), implicit.waitForMails(1)]);
  const sent = { to: ['a@example.com', 'b@example.com'], secure: true, user: 'ada' };
  expect([first, second]).toMatchObject([{ ...sent, from: 'box@example.com' }, sent]);
  expect(first?.head).toMatch(/^Subject: 1: x Bcc: c@example.com = \?utf-8\?q\?y\?=\r$/m);
  const down = () => new Set(gateway.logs.filter(({ msg }) => msg === 'link is down').map(({ cause }) => cause));
  await waitFor(() => down().size >= 3);
  expect([...down()].join()).toMatch(/(?=.*certificate)(?=.*STARTTLS)(?=.*Invalid login)/);
  expect([plain.mails.length, implicit.mails.length, starttls.mails.length]).toEqual([0, 1, 1]);
  expect(JSON.stringify(gateway.logs)).not.toMatch(/lovelace|babbage/);
});

test('a backlog shares a mail, one who is put off gets it later, and an unknown address is a dead letter', async () => {
  let greylisted = true;
  const smtp = await startSmtp({
    onRcptTo: ({ address }: Loose, _session: Loose, done: (error?: Error) => void) =>
      done(address.startsWith('nobody') ? refusal(550) : greylisted && address[0] === 'b' ? refusal(451) : undefined),
  });
  const gateway = await startGateway({
    broker: {},
    remotes: { mail: smtp.url },
    flows: [
      { from: 's/+', to: { email: 'a@example.com, b@example.com' } },
      { from: 'lost', to: { email: 'nobody@example.com' } },
    ],
  });
  const client = await connectMqtt(gateway.mqttPort);
  await client.publishAsync('lost', 'x');
  await client.publishAsync('s/0', 'reading 0');
  await gateway.waitForLog('link is down');
  await Promise.all(Array.from({ length: 20 }, (_, n) => client.publishAsync('s/1', `reading ${n + 1}`, { qos: 1 })));
  greylisted = false;
  const readingsOf = (address: string) =>
    smtp.mails.filter(({ to }) => to.includes(address)).flatMap(({ body }) => body.match(/reading \d+/g) ?? []);
  const all = Array.from({ length: 21 }, (_, n) => `reading ${n}`);
  await waitFor(() => readingsOf('b@example.com').length >= 21);
  expect([readingsOf('a@example.com'), readingsOf('b@example.com')]).toEqual([all, all]);
  expect(smtp.mails.length).toBeLessThan(6);
  await waitFor(async () => JSON.stringify(await gateway.adminJson('/dlq/messages')).includes('SMTP_550'));
});

test.each([
  [{ email: 'a@example.com' }, {}, 'add one under remotes, as NAME: { url: "smtp://HOST" }'],
  [{ email: 'a@example.com b@example.com' }, { mail: 'smtp://localhost' }, 'with commas between several'],
  [{ email: '{$.to}' }, { mail: 'smtp://localhost' }, 'expected an address'],
  [{ remote: 'mail' }, { mail: 'smtp://localhost' }, 'say who gets the mail'],
  ['a@example.com', { mail: 'smtp://localhost' }, '{ email: ADDRESS }'],
])('%j is refused', async (to, remotes, words) => {
  const found = await problems(JSON.stringify({ broker: {}, remotes, flows: [{ from: 'a', to }] }));
  expect(found).toEqual([expect.stringContaining(words)]);
});
