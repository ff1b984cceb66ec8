import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { runCli, startGateway } from '../support/gateway.ts';
import { scratchDir } from '../support/scratch.ts';

const config = {
  broker: {},
  flows: [
    {
      from: 'in/#',
      steps: [{ where: { field: '$.t', operator: 'exists' } }, { map: '{ "c": $.t / 10, "h": $.h }' }, { split: '$' }],
      // biome-ignore lint/suspicious/noTemplateCurlyInString: a variable of the config
      to: { topic: 'sites/${SITE}/{#}' },
    },
    { from: 'sites/+/+/c', steps: [{ every: '1m' }], to: { queue: 'minutes' } },
    {
      from: { post: '/in' },
      steps: [{ decode: { as: 'bytes', layout: { n: 'i16' } } }],
      to: { stream: '/events/posted' },
    },
  ],
};

test('the command shows the message after each step, with variables, and follows a republish', async () => {
  const file = join(scratchDir(), 'bridge.yaml');
  writeFileSync(file, stringify(config));
  const explain = (payload: string, env: NodeJS.ProcessEnv = { SITE: 'barn' }, topic = 'in/a') =>
    runCli(['explain', '--config', file, '--topic', topic, '--payload', payload], { env });
  const [good, failing, unset, wild] = await Promise.all([
    explain('{"t":215,"h":40}'),
    explain('{"t":"x"}'),
    explain('{}', { SITE: undefined }),
    explain('{}', {}, 'in/+'),
  ]);
  expect(good.stdout).toBe(`flow 1 (from in/#): it takes the message
  step 1, where $.t exists
      in/a {"t":215,"h":40}
  step 2, map { "c": $.t / 10, "h": $.h }
      in/a {"c":21.5,"h":40}
  step 3, split $
      in/a/c 21.5
      in/a/h 40
  -> topic sites/barn/a/c
  -> topic sites/barn/a/h
flow 2 (from sites/+/+/c): not reached: the topic does not match
flow 3 (from POST /in): not reached: receiver post:/in takes no MQTT messages
then, as sites/barn/a/c, flow 2 (from sites/+/+/c): it takes the message
  step 1, every 1m0s
      sites/barn/a/c {"min":21.5,"max":21.5,"mean":21.5,"last":21.5,"count":1}
      (it is sent when its window ends, summed up with this subject's other readings)
  -> queue minutes
`);
  expect(failing.stdout).toMatch(/step 2 \(map\) fails, so it is dead-lettered[\s\S]*fails: The left side/);
  expect(unset.stdout).toMatch(/passes nothing on[\s\S]*but it is absent[\s\S]*note: .*SITE is not set/);
  expect(wild).toMatchObject({ code: 2, stderr: expect.stringContaining('it contains a wildcard') });
});

test('the API takes a source and a binary payload', async () => {
  const gateway = await startGateway(config, { env: { SITE: 'barn' } });
  const json = { subject: 'a', payload: '//4=', encoding: 'base64', from: 'post:/in' };
  const { routes } = await gateway.adminJson('/explain', { json });
  expect(routes.filter(({ received }) => received)).toMatchObject([
    { steps: [{ messages: [{ payload: '{"n":-2}' }] }], deliveries: [{ address: '/events/posted' }] },
  ]);
  for (const wrong of [{ subject: 'in/#' }, { subject: 'a', from: 'nobody' }])
    expect((await gateway.admin('/explain', { json: wrong })).status).toBe(400);
});
