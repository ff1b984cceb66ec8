import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { makeCertificates } from '../support/certificates.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { scratchDir } from '../support/scratch.ts';
import { connect10, connect091, startQueues } from './clients.ts';

const password = 'a-long-password';

test('logins and access rules hold on all three protocols', async () => {
  const gateway = await startQueues({ broker: { allow_anonymous: false } });
  const rules = { publish: ['#', '$queue/results'], subscribe: ['#', '$queue/jobs/#'] };
  await gateway.adminJson('/broker/users', { json: { name: 'plc', password, ...rules } });
  const login = { username: 'plc', password };

  await expect(connect091(gateway)).rejects.toThrow(/ACCESS.REFUSED/);
  await expect(connect091(gateway, { ...login, password: 'wrong' })).rejects.toThrow(/ACCESS.REFUSED/);
  const old = await connect091(gateway, login);
  expect(await old.channel.put('results', 'x', { userId: 'plc' })).toBe(true);
  await old.channel.collect('jobs/cut');
  for (const act of [
    (c) => c.put('jobs/cut', 'x'),
    (c) => c.collect('results'),
    (c) => c.get('results'),
    (c) => c.assertQueue('z'),
  ]) {
    const channel = await old.open();
    act(channel).catch(() => {});
    expect(await channel.failed).toMatchObject({ code: 403 });
  }

  for (const bad of [{}, { username: 'anonymous' }, { ...login, password: 'wrong' }]) {
    await expect(connect10(gateway, bad)).rejects.toThrow();
  }
  const modern = await connect10(gateway, login);
  const unauthorized = { condition: 'amqp:unauthorized-access' };
  expect(await modern.sender('results').put({ body: 'x' })).toBe('accepted');
  expect(await modern.sender('jobs/cut').refused).toMatchObject(unauthorized);
  expect(await modern.sender({ target: {} }).put({ to: 'jobs/cut', body: 'x' })).toBe(unauthorized.condition);
  expect(await modern.receiver('results').refused).toMatchObject(unauthorized);

  const mqtt = await connectMqtt(gateway.mqttPort, login);
  await mqtt.subscribeAsync('$share/g/$queue/jobs/cut', { qos: 1 });
  await expect(mqtt.publishAsync('$queue/jobs/cut', 'x', { qos: 1 })).rejects.toMatchObject({ code: 0x87 });
  await expect(mqtt.subscribeAsync('$share/g/$queue/results', { qos: 1 })).rejects.toMatchObject({
    packet: { granted: [0x87] },
  });

  await gateway.adminJson('/broker/users/plc', { method: 'DELETE' });
  expect((await old.closed).message).toContain('changed or removed');
  expect(await modern.closed).toMatchObject({ condition: 'amqp:connection:forced' });
});

test("both AMQP versions run over TLS with the broker's certificate", async () => {
  const { ca, serverCert, serverKey } = makeCertificates(scratchDir());
  const listeners = { amqp10_tls_listen: '127.0.0.1:0', amqp091_tls_listen: '127.0.0.1:0' };
  const gateway = await startQueues({ broker: { ...listeners, tls: { cert_file: serverCert, key_file: serverKey } } });
  const trust = { ca: [readFileSync(ca)], servername: 'localhost' };
  const modern = await connect10(gateway, { transport: 'tls', port: gateway.port('amqp10_tls'), ...trust });
  await modern.sender('secret').put({ body: 'sealed' });
  const { channel } = await connect091(gateway, { protocol: 'amqps', port: gateway.port('amqp091_tls') }, trust);
  expect((await channel.get('secret')).content.toString()).toBe('sealed');
});

test("AMQP clients count against the broker's connections", async () => {
  const gateway = await startQueues({ broker: { max_connections: 2 } });
  await connectMqtt(gateway.mqttPort);
  await connect10(gateway);
  await expect(connect091(gateway)).rejects.toThrow();
});
