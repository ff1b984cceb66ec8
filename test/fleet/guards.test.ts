// biome-ignore-all lint/suspicious/noTemplateCurlyInString: this is the syntax of the config's placeholders
import { appendFileSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { type ConfigHeader, orderId, signOrder } from '../../src/features/fleet/orders.ts';
import { runCli } from '../support/gateway.ts';
import { scratchDir } from '../support/scratch.ts';
import { waitFor } from '../support/wait.ts';
import { makeKey, openFleet, sha256, startOwnCentre } from './support.ts';

test('keygen prints the public key alone, and never writes over a key', async () => {
  const file = join(scratchDir(), 'fleet.key');
  const made = await runCli(['fleet', 'keygen', file]);
  expect(made).toMatchObject({ code: 0, stdout: expect.stringMatching(/^ed25519:[\w-]{43}\n$/), stderr: '' });
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect((await runCli(['fleet', 'keygen', file])).code).toBe(2);
  writeFileSync(file, `\ufeff${readFileSync(file, 'utf8').replaceAll('\n', '\r\n')}`);
  expect((await runCli(['fleet', 'pubkey', file])).stdout).toBe(made.stdout);
});

test('a site takes no order that is forged, meant for another, old, or that would cut it off', async () => {
  const fleet = await openFleet((await startOwnCentre()).port);
  const shed = await fleet.startSite('shed');
  let sequence = 100;
  const sign = (text: string, changes: Partial<ConfigHeader> = {}, { privateKey } = fleet.key) => {
    const header = { kind: 'config', site: 'shed', sequence: ++sequence, config: sha256(text), ...changes } as const;
    return signOrder(header, gzipSync(text), privateKey);
  };
  async function send(payload: Buffer) {
    await fleet.operator.publishAsync('fleet/shed/config', payload, { retain: true });
    const answer = ({ rejected, last_update }: Record<string, Record<string, string>>) =>
      [rejected, /applying|on_trial/.test(last_update?.state ?? '') ? undefined : last_update].find(
        (said) => said?.id === orderId(payload),
      );
    const { state, cause } = answer(await fleet.until('shed', answer)) ?? {};
    return cause ?? state;
  }
  const [first, second, third] = ['first', 'second', 'third'].map((id) =>
    fleet.template({ bridge: { id } }),
  ) as string[] as [string, string, string];
  const old = sign(first);
  expect([await send(old), await send(sign(second))]).toEqual(['confirmed', 'confirmed']);

  await shed.kill();
  await shed.start();
  expect(await send(old)).toMatch(/not newer/);
  expect(await send(sign(third, {}, makeKey()))).toMatch(/not signed by any/);
  expect(await send(sign(third, { site: 'barn' }))).toMatch(/another site/);
  expect(await send(sign(fleet.template({ fleet: null })))).toMatch(/no fleet section/);
  expect(await send(sign(fleet.template({ fleet: { name: 'barn' } })))).toMatch(/not the name of this site/);
  const successor = makeKey();
  const handedOver = fleet.template({ fleet: { trusted_keys: [successor.publicKey] } });
  expect(await send(sign(handedOver))).toMatch(/lack the key that signed it/);
  expect([await shed.runningHash(), fleet.status('shed').health]).toEqual([sha256(second), 'ok']);

  const shared = fleet.template({ fleet: { trusted_keys: [fleet.key.publicKey, successor.publicKey] } });
  expect([await send(sign(shared)), await send(sign(handedOver, {}, successor))]).toEqual(['confirmed', 'confirmed']);

  // As if a sender's clock had been years ahead.
  expect(await send(sign(handedOver, { sequence: 4e12 }, successor))).toBe('confirmed');
  expect((await fleet.push(shared, '--site', 'shed', '--signing-key', successor.file)).code).toBe(0);
});

test("a refusal tells the centre none of the box's values", async () => {
  const fleet = await openFleet((await startOwnCentre()).port);
  const shed = await fleet.startSite('shed');
  appendFileSync(join(shed.directory, 'variables.env'), 'DOOR=private//code\n');
  writeFileSync(join(shed.directory, 'box.key'), readFileSync(makeKey().file));
  const refusalOf = async (more: object) => (await fleet.push(fleet.template(more), '--site', 'shed')).stderr;
  const withKeyFile = (file: string) => ({
    broker: { listen: 'off', tls_listen: '127.0.0.1:0', tls: { cert_file: file, key_file: file } },
  });

  expect(await refusalOf({ flows: [{ from: 'a', to: { remote: '${DOOR}' } }] })).toContain('${DOOR}');
  expect(await refusalOf(withKeyFile('${DOOR}'))).toContain('/${DOOR}');
  expect(await refusalOf(withKeyFile('${file:box.key}'))).toContain("expected a file's name, not its content");
  expect(fleet.operator.received.map(({ payload }) => payload).join()).not.toMatch(/private.{1,2}(code|key)/i);
});

test('a rollout stops at the first failure, and a local edit is reported and kept', async () => {
  const { port, gateway: centre } = await startOwnCentre({
    history: {},
    alerts: [{ id: 'site-offline', topic: 'fleet/+/status', field: '$.online', equals: false }],
  });
  const fleet = await openFleet(port);
  const [shed, barn] = await Promise.all([fleet.startSite('shed'), fleet.startSite('barn')]);

  const invalid = await fleet.push(`${fleet.template()}histroy: {}\n`, '--site', 'shed', '--site', 'barn');
  const line = fleet.template().split('\n').length;
  expect(invalid).toMatchObject({ code: 1, stdout: '0 confirmed, 1 refused, 1 skipped\n' });
  expect(invalid.stderr).toContain(`template-1.yaml:${line}:1: histroy: unknown key; did you mean "history"?`);
  expect(fleet.latest('fleet/barn/config')).toBeUndefined();

  const edited = `${fleet.template()}# by hand\n`;
  shed.writeConfig(edited);
  await fleet.until('shed', ({ edited_locally, config }) => edited_locally && config === sha256(edited));
  const next = fleet.template({ bridge: { id: 'next' } });
  expect(await fleet.push(next, '--site', 'shed')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('shed: not applied: its config was edited on the box; --overwrite replaces it'),
  });
  expect(readFileSync(shed.configFile, 'utf8')).toBe(edited);

  barn.link.cut();
  const alerts = await waitFor(async () => (await centre.adminJson('/alerts')).alerts[0]);
  expect(alerts).toMatchObject({ alert: 'site-offline', subject: 'fleet/barn/status', state: 'firing' });
  expect(await centre.adminJson('/fleet')).toMatchObject({
    total: 2,
    sites: [
      { name: 'barn', online: false, health: 'ok' },
      { name: 'shed', online: true, edited_locally: true, last_update: { state: 'conflict' } },
    ],
  });

  expect((await centre.adminJson('/api/v1/series?topic=fleet/%23')).series).toEqual([]);

  const overwritten = fleet.push(next, '--all', '--overwrite');
  await waitFor(() => fleet.latest('fleet/barn/config'));
  await barn.reload(edited);
  barn.link.restore();
  expect(await overwritten).toMatchObject({
    stdout: '1 confirmed, 1 not applied\n',
    stderr: expect.stringContaining('barn: not applied: its config was edited on the box after this push was sent'),
  });
  expect([await shed.runningHash(), await barn.runningHash()]).toEqual([sha256(next), sha256(edited)]);
  await waitFor(async () => (await centre.adminJson('/alerts')).alerts.length === 0);

  await barn.stop();
  await fleet.until('barn', ({ online }) => !online);
  expect((await fleet.cli('forget', 'barn')).code).toBe(0);
  expect((await fleet.cli('list')).stdout).toMatch(/^SITE .*\nshed +ok .* now\n\n1 of 1 online\n$/);
});
