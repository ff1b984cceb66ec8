import { readdirSync, readFileSync, truncateSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { PROGRAM, prepareGateway, runCli, shippedConfig, startGateway } from '../support/gateway.ts';
import { scratchDir } from '../support/scratch.ts';

test('the shipped config loads neither the config parser nor the parts of Node that it does not use', async () => {
  // Coverage data lists every script that the process ran.
  const folder = scratchDir();
  const gateway = await startGateway(shippedConfig(), { env: { NODE_V8_COVERAGE: folder } });
  await gateway.reload(shippedConfig());
  await gateway.stop();
  const report = readdirSync(folder).find((name) => name.startsWith(`coverage-${gateway.pid}-`)) ?? '';
  const urls: string[] = JSON.parse(readFileSync(join(folder, report), 'utf8')).result.map(({ url }) => url);
  expect(urls.join()).not.toMatch(/undici|node:http2|node:tls/);
  const own = urls.filter((url) => url.startsWith(pathToFileURL(dirname(PROGRAM)).href));
  const code = own.map((url) => readFileSync(new URL(url), 'utf8')).join();
  expect(['config applied', 'ZodError', 'YAMLParseError'].filter((mark) => code.includes(mark))).toEqual([
    'config applied',
  ]);
});

test('a file that is huge is refused without being read', async () => {
  const { configFile } = prepareGateway('');
  truncateSync(configFile, 2 ** 33);
  expect(await runCli(['check', configFile])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('larger than'),
  });
});
