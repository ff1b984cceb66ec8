import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { makeCertificates } from '../../support/certificates.ts';
import { shippedConfig, startGateway } from '../../support/gateway.ts';
import { scratchDir } from '../../support/scratch.ts';

async function run(program, args, input = '') {
  const running = promisify(execFile)(program, args.map(String), { maxBuffer: 1 << 26 });
  running.child.stdin.on('error', () => {}).end(input);
  return (await running).stdout;
}

const start = (broker = {}) => startGateway({ ...shippedConfig(), broker });

test.each(['31', '311', '5'])('mosquitto_pub and mosquitto_sub at -V %s, across kill -9', async (version) => {
  const gateway = await start();
  const common = ['-h', '127.0.0.1', '-p', gateway.mqttPort, '-V', version];
  const session = [...common, '-i', 'a-thirty-character-client-id-x', '-c', '-q', 2, '-t', 'a/#'];
  await run('mosquitto_sub', [...session, '-E']);
  const lines = (qos) => Array.from({ length: 200 }, (_, n) => `${qos} ${n}\n`).join('');
  for (const qos of [1, 2]) await run('mosquitto_pub', [...common, '-t', 'a/b', '-q', qos, '-l'], lines(qos));
  await run('mosquitto_pub', [...common, '-t', 'kept', '-q', 1, '-r', '-m', '19.5']);
  await gateway.kill();
  await gateway.restart();
  expect(await run('mosquitto_sub', [...session, '-C', 400])).toBe(lines(1) + lines(2));
  expect(await run('mosquitto_sub', [...common, '-t', '#', '-C', 1, '-F', '%t %r %p'])).toBe('kept 1 19.5\n');
});

test('logins written by mosquitto_passwd work over TLS, from a file saved on Windows', async () => {
  const files = makeCertificates(scratchDir());
  const tls = { cert_file: files.serverCert, key_file: files.serverKey };
  const gateway = await start({ allow_anonymous: false, tls_listen: '127.0.0.1:0', tls });
  const file = join(gateway.directory, 'passwd');
  await run('mosquitto_passwd', ['-c', '-b', file, 'new', 'pass one']);
  await run('mosquitto_passwd', ['-H', 'sha512', '-b', file, 'old', 'pass:two']);
  writeFileSync(file, `\uFEFF${readFileSync(file, 'utf8').replaceAll('\n', '\r\n')}`);
  expect((await gateway.cli(['user', 'import', file])).stdout).toBe('Users imported: 2.\n');
  const common = ['-h', 'localhost', '-p', gateway.port('mqtts'), '--cafile', files.ca, '-t', 't', '-m', 'x', '-q', 1];
  await run('mosquitto_pub', [...common, '-u', 'new', '-P', 'pass one']);
  await run('mosquitto_pub', [...common, '-u', 'old', '-P', 'pass:two', '-V', 5]);
  await expect(run('mosquitto_pub', [...common, '-u', 'old', '-P', 'pass one'])).rejects.toThrow('bad user name');
  await expect(run('mosquitto_pub', common)).rejects.toThrow('not authorised');
});

test.each(['tcp', 'websockets'])(
  'Paho over %s resumes a shared subscription with properties intact',
  async (transport) => {
    const gateway = await start({ ws_listen: '127.0.0.1:0' });
    const script = fileURLToPath(new URL('paho_session.py', import.meta.url));
    const output = await run('/usr/bin/python3', [
      script,
      gateway.port(transport === 'tcp' ? 'mqtt' : 'ws'),
      transport,
    ]);
    expect(JSON.parse(output)).toEqual({
      present: 1,
      messages: [0, 1, 2, 3, 4, 5].map((n) => [`${n}`, 1 + (n % 2)]),
      properties: [
        ['b', '1'],
        ['a', ''],
        ['b', '2'],
      ],
    });
  },
);

test('the usual health check of a Mosquitto container passes', async () => {
  const { mqttPort } = await start();
  const check = ['-h', '127.0.0.1', '-p', mqttPort, '-t', '$SYS/#', '-C', 1, '-i', 'healthcheck', '-W', 30];
  expect(await run('mosquitto_sub', check)).toMatch(/^edgebridge version/);
});
