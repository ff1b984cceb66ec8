import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { loadConfig } from '../../src/config/load.ts';
import { withVariables } from '../../src/core/variables.ts';
import { joinFleet, joinProblems } from '../../src/features/fleet/join.ts';
import { isNewer, nextSequence, openOrder, signOrder } from '../../src/features/fleet/orders.ts';
import { Reporter } from '../../src/features/fleet/reporter.ts';
import { Sites } from '../../src/features/fleet/sites.ts';
import { makeKey, sha256 } from './support.ts';

const seeded = { seed: 22, numRuns: 200 };

test('no change to an order, and no other topic, leaves it valid', () => {
  const { privateKey, publicKey } = makeKey();
  const to = { site: 'shed', kind: 'config', keys: [makeKey().publicKey, publicKey] } as const;
  const order = signOrder({ kind: 'config', site: 'shed', sequence: 1, config: 'x' }, Buffer.from('a\nb'), privateKey);
  expect(openOrder(order, to)).toMatchObject({ key: publicKey, body: Buffer.from('a\nb') });
  expect(() => openOrder(order, { ...to, kind: 'update' })).toThrow('another topic');
  const changed = fc.property(fc.nat(order.length - 1), fc.integer({ min: 1, max: 255 }), (at, bits) => {
    const flipped = Buffer.from(order.map((byte, index) => (index === at ? byte ^ bits : byte)));
    for (const payload of [flipped, order.subarray(0, at)]) expect(() => openOrder(payload, to)).toThrow('not signed');
  });
  fc.assert(changed, seeded);
});

test("an order is new once, whatever the sender's clock says, and a false status cannot raise it", () => {
  const ordered = fc.property(fc.nat(50), fc.nat(50), fc.nat(50), (now, last, claimed) => {
    const header = (claim: number) => ({ kind: 'config', site: '', config: '', ...nextSequence(now, claim) }) as const;
    expect([isNewer(header(last), last), isNewer(header(last), header(last).sequence)]).toEqual([true, false]);
    if (claimed !== last && isNewer(header(claimed), last)) expect(header(claimed).sequence).toBe(now);
  });
  fc.assert(ordered, seeded);
});

test('a quiet site reports under 1 MB a month, even after a refusal, and a restless one is paced', async () => {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
  onTestFinished(() => void vi.useRealTimers());
  const message = 'x'.repeat(300);
  const last_update = { id: 'f'.repeat(16), sequence: 2e12, state: 'refused', config: sha256(''), cause: message };
  const status = { online: true, version: '10.10.10', config: sha256(''), health: 'ok', causes: [], backlog: 0 };
  const sent: number[] = [];
  const problems = Array(20).fill({ line: 1, column: 1, message });
  const reporter = new Reporter({
    status: () => ({ ...status, last_update: { ...last_update, problems }, at: '2030-01-01T00:00:00.000Z' }),
    retain: async (_, payload) => void sent.push(payload.length),
  });
  reporter.connected(70_000);
  vi.advanceTimersByTime(100_000);
  expect(sent.splice(0)).toHaveLength(4);
  for (let hour = 0; hour < 6; hour++) {
    status.backlog = hour;
    vi.advanceTimersByTime(3_600_000);
  }
  // A publish and its acknowledgement, each in a TLS record and an IPv6 packet of its own, and a bare ACK.
  const onTheWire = sent.splice(0).reduce((sum, bytes) => sum + bytes + 90 + 2 * 29 + 3 * 72, 0);
  expect(31 * 4 * onTheWire).toBeGreaterThan(0);
  expect(31 * 4 * onTheWire).toBeLessThan(1e6);

  for (let second = 0; second < 600; second++) {
    status.health = second % 2 ? 'ok' : 'degraded';
    vi.advanceTimersByTime(1000);
  }
  expect(sent.length / 2).toBeLessThanOrEqual(20);
  vi.advanceTimersByTime(120_000);
  expect(sent.length / 2).toBeGreaterThan(10);
});

test('what is not a status is no site, and an offline site keeps its last report', () => {
  const sites = new Sites();
  const said = {
    'fleet/site-10/report': '{"online":true,"version":"1.0.0","later":1}',
    'fleet/site-10/status': '{"online":false}',
    'fleet/site-9/status': '{"online":true}',
    'fleet/odd/status': '{"online":true,"causes":[{}]}',
    'fleet/text/status': 'ON',
    'fleet/a b/status': '{"online":true}',
  };
  for (const [topic, payload] of Object.entries(said)) sites.hear(topic, Buffer.from(payload));
  expect(sites.all()).toEqual([
    { name: 'site-9', online: true },
    { name: 'site-10', online: false, version: '1.0.0' },
  ]);
});

test('joining gives any config a link and a fleet section, once', async () => {
  const keys = [makeKey().publicKey, makeKey().publicKey];
  const settings = { url: 'mqtts://127.0.0.1', name: 'shed', password: 'a #b', keys };
  for (const text of [
    'broker: {} # mine\n',
    'broker: {} # mine\nremotes:\n',
    'Remotes: { central: "mqtt://127.0.0.1" } # mine\n',
  ]) {
    const { config, variables } = joinFleet(text, settings);
    const options = { file: 'bridge.yaml', secrets: 'read', variables: withVariables('', variables) } as const;
    const { features, sessions } = await loadConfig(config, options);
    expect(features.fleet).toMatchObject({ name: 'shed', trusted_keys: keys, confirm_within: 120_000 });
    expect(sessions.at(-1)?.options).toMatchObject({ session: { username: 'shed', password: 'a #b' } });
    expect([config.includes('# mine'), joinFleet(config, settings).config]).toEqual([true, config]);
    await loadConfig(config, { file: 'bridge.yaml', secrets: 'skip' });
  }
  expect(joinProblems(settings)).toEqual([]);
  const wrong = joinProblems({ ...settings, url: 'mqtt://central.invalid', name: 'a/b', keys: [] });
  expect(wrong.map(({ setting }) => setting)).toEqual(['url', 'name', 'keys']);
});

test("a remote's own will, or a private key, is refused at its line", async () => {
  const load = (remote: string, key: string) =>
    loadConfig(
      `remotes: { c: { url: "mqtt://127.0.0.1"${remote} } }\nfleet: { remote: c, name: a, trusted_keys: ["${key}"] }`,
      {
        file: 'bridge.yaml',
        secrets: 'read',
      },
    );
  await expect(load(', will: { topic: x }', makeKey().publicKey)).rejects.toThrow(/:2:18: fleet.remote: .*one will/);
  await expect(load('', '-----BEGIN PRIVATE KEY-----')).rejects.toThrow(/:2:\d+: .*this is the private key/);
});
