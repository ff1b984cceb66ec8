import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { makeCertificates } from '../../support/certificates.ts';
import { prepareGateway, runCli } from '../../support/gateway.ts';
import { connectMqtt } from '../../support/mqtt.ts';
import { cleanUp, scratchDir } from '../../support/scratch.ts';
import { freePort, spawnServer } from '../../support/server-process.ts';
import { mosquitto, numbers, subscribe } from '../../support/uplink.ts';
import { waitFor } from '../../support/wait.ts';

const ACL = `topic read public/#
pattern write tele/%u/#
user admin
topic #
user plug
topic read cmnd/#
topic deny cmnd/secret
user client
topic write sensors/#
`;
const ADMIN = { username: 'admin', password: 'one' };
const PLUG = { username: 'plug', password: 'two' };
const TOPICS = ['public/a', 'tele/plug/a', 'tele/admin/a', 'cmnd/a', 'cmnd/secret', 'sensors/a', 'shared/a'];
const RETAINED = 1500;

async function writeSite(centrePort: number) {
  const folder = scratchDir();
  const certificates = makeCertificates(folder);
  const ports = { plain: await freePort(), tls: await freePort() };
  writeFileSync(join(folder, 'acl'), ACL);
  writeFileSync(join(folder, 'passwd'), 'admin:one\nplug:two\n');
  execFileSync('mosquitto_passwd', ['-U', join(folder, 'passwd')]);
  const conf = join(folder, 'mosquitto.conf');
  writeFileSync(
    conf,
    `user ${userInfo().username}
allow_anonymous true
password_file ${folder}/passwd
acl_file ${folder}/acl
listener ${ports.plain} 127.0.0.1
listener ${ports.tls} 127.0.0.1
cafile ${certificates.ca}
certfile ${certificates.serverCert}
keyfile ${certificates.serverKey}
require_certificate true
use_identity_as_username true

connection up
address 127.0.0.1:${centrePort}
remote_clientid north
notification_topic status/north
topic sensors/# out 1 "" sites/north/
topic +/POWER in 1 cmnd/ sites/north/cmnd/
topic shared/# both 1
topic end both 1
`,
  );
  const [ca, cert, key] = [certificates.ca, certificates.clientCert, certificates.clientKey].map((file) =>
    readFileSync(file),
  );
  return { conf, ports, certificate: { protocol: 'mqtts', ca, cert, key } as const };
}

/** Every client publishes to every topic. Returns who got in, and what each of them and the centre received. */
async function observe({ ports, certificate }: Awaited<ReturnType<typeof writeSite>>, centrePort: number) {
  const clients = {
    admin: await connectMqtt(ports.plain, ADMIN),
    plug: await connectMqtt(ports.plain, PLUG),
    anonymous: await connectMqtt(ports.plain),
    certified: await connectMqtt(ports.tls, certificate),
    centre: await connectMqtt(centrePort),
  };
  const { admin, centre } = clients;
  for (const client of Object.values(clients)) await client.subscribeAsync('#', { qos: 1, rh: 2 }).catch(() => {});
  for (const [name, client] of Object.entries(clients))
    for (const topic of TOPICS) await client.publishAsync(topic, name, { qos: 1 }).catch(() => {});
  await centre.publishAsync('sites/north/cmnd/lamp/POWER', 'ON', { qos: 1 });
  // A round trip over the bridge, and then one on each connection, lets everything before them arrive.
  for (const [from, to, mark] of [
    [admin, centre, 'up'],
    [centre, admin, 'down'],
  ] as const) {
    await from.publishAsync('end', mark, { qos: 1 });
    await waitFor(() => to.payloads().includes(mark));
  }
  for (const client of Object.values(clients)) await client.unsubscribeAsync('#');
  const admitted = (port: number, login: object) =>
    connectMqtt(port, login).then(
      () => true,
      () => false,
    );
  const seen = Object.entries(clients).map(([name, { received }]) => [
    name,
    received
      .filter(({ topic }) => topic !== 'end')
      .map(({ topic, payload }) => `${topic} ${payload}`)
      .sort(),
  ]);
  return {
    ...Object.fromEntries(seen),
    wrongPassword: await admitted(ports.plain, { ...PLUG, password: 'one' }),
    noCertificate: await admitted(ports.tls, { protocol: 'mqtts', ca: certificate.ca }),
  };
}

test('after a migration, devices and the centre see what they saw with Mosquitto', async () => {
  const centre = await mosquitto();
  const status = await subscribe(centre.port, 'status/north');
  const waitForStatus = (state: string) => waitFor(() => status.payloads().at(-1) === state);
  const site = await writeSite(centre.port);
  const old = await spawnServer(['/usr/sbin/mosquitto', '-c', site.conf], /mosquitto version \S+ running/);
  cleanUp(() => old.kill());
  await waitForStatus('1');
  const before = await observe(site, centre.port);
  expect(before.plug).toEqual(['cmnd/a admin', 'cmnd/lamp/POWER ON']);
  expect(before.centre).toContain('sites/north/sensors/a certified');

  const keeper = await connectMqtt(site.ports.plain, ADMIN);
  for (const n of numbers(RETAINED)) keeper.publish(`kept/${n}`, n, { retain: true });
  await keeper.publishAsync('kept/last', Buffer.from([0, 255]), { retain: true, qos: 1 });
  const gateway = prepareGateway('');
  const from = ['--retained-from', `127.0.0.1:${site.ports.plain}`, '--username', 'admin', '--password', 'one'];
  const { code, stdout, stderr } = await runCli(['migrate', site.conf, '--state-dir', gateway.stateDir, ...from]);
  expect({ code, stderr }).toMatchObject({ code: 0, stderr: expect.stringContaining('Users imported: 3.') });
  await old.kill();
  await waitForStatus('0');

  gateway.writeConfig(`${stdout}http: { listen: "127.0.0.1:0", admin_api_key: ${gateway.adminKey} }\n`);
  await gateway.start();
  await gateway.waitUntilSubscribed();
  await waitForStatus('1');
  expect(await observe(site, centre.port)).toEqual(before);
  const reader = await connectMqtt(site.ports.plain, ADMIN);
  await reader.subscribeAsync('kept/#');
  const kept = await reader.waitForMessages(RETAINED + 1);
  expect(kept.find(({ topic }) => topic === 'kept/last')).toMatchObject({
    retain: true,
    payload: Buffer.from([0, 255]),
  });
});
