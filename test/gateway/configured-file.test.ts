import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readConfiguredFile } from '../../src/platform/configured-file.ts';
import { scratchDir } from '../support/scratch.ts';

async function read(content) {
  const file = join(scratchDir(), 'ca.pem');
  writeFileSync(file, content);
  return readConfiguredFile('tls.ca_cert_file', file);
}

test('a named file may have a BOM and 1 MiB; a larger one, UTF-16 or a folder is refused by its key', async () => {
  expect(await read('\ufefftext')).toBe('text');
  expect(await read('x'.repeat(1 << 20))).toHaveLength(1 << 20);
  await expect(read('x'.repeat((1 << 20) + 1))).rejects.toThrow(/^tls.ca_cert_file: .* at most 1 MiB/);
  await expect(read(Buffer.from('\ufefftext', 'utf16le'))).rejects.toThrow(/save it with the encoding UTF-8/);
  await expect(readConfiguredFile('key', scratchDir())).rejects.toThrow(/is not a file/);
});
