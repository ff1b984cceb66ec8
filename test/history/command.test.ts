import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { CsvFile } from '../../src/cli/history/csv-file.ts';
import { prepareGateway, startGateway } from '../support/gateway.ts';
import { scratchDir } from '../support/scratch.ts';
import { DAY, importInto, readingsOf, sensor } from './support.ts';

async function rowsOf(content: string | Buffer, options = {}) {
  const path = join(scratchDir(), 'readings.csv');
  writeFileSync(path, content);
  const found = [];
  for await (const rows of (await CsvFile.open(path, options)).rows()) found.push(...rows);
  return found.map(({ time, subject, field, value }) => `${new Date(time).toISOString()} ${subject} ${field} ${value}`);
}

const CLEAN = 'time,subject,field,value\n2026-04-03T08:00:00Z,küche,$.t,1021.5\n2026-04-13T14:00:00Z,küche,$.t,true\n';
const BERLIN = { zone: 'Europe/Berlin' };

test.each([
  ['a BOM, CRLF and blank rows', `\uFEFF${CLEAN.replaceAll('\n', '\r\n')}\r\n,,,\r\n`, {}],
  ['UTF-16 and tabs', Buffer.from(`\uFEFF${CLEAN.replaceAll(',', '\t')}`, 'utf16le'), {}],
  ['milliseconds', 'Value,Field,Subject,TIME\n1021.5,$.t,küche,1775203200000\nTRUE,t,küche,1776088800000', {}],
  [
    'German habits',
    'sep=;\nMesswerte "Küche";;\n\nTime;Subject;Field;Value\n03.04.2026 10:00;küche;$.t;1.021,5\n13.04.2026 16:00;küche;$.t;TRUE\n',
    BERLIN,
  ],
  [
    'American habits',
    'time,subject,field,value\n4/3/2026 8:00 AM,küche,$.t,"1,021.5"\n4/13/2026 2:00:00 PM,küche,$.t,true\n',
    { zone: 'UTC' },
  ],
  [
    'a column for each field',
    'Date,Time,t,hum\n03/04/2026,10:00,"1021,5",\n13/04/2026,16:00,true,NA\n',
    { ...BERLIN, subject: 'küche' },
  ],
])('a file with %s reads as a clean one does', async (_name, content, options) => {
  expect(await rowsOf(content, options)).toEqual(await rowsOf(CLEAN));
});

test('the hour that autumn repeats is read in order', async () => {
  const rows = await rowsOf('time,value\n2026-10-25 02:30,1\n2026-10-25 02:00,2\n2026-10-25 02:30,3\n', {
    ...BERLIN,
    subject: 'a',
  });
  expect(rows.map((row) => row.slice(11, 16))).toEqual(['00:30', '01:00', '01:30']);
});

test.each([
  ['03/04/2026 10:00Z,a,$,1', 'line 2: the date in 03/04/2026 10:00Z is ambiguous: add --dates'],
  ['2026-04-03 10:00,a,$,1', 'names no time zone: add --zone'],
  ['3.4.26 10:00Z,a,$,1', 'four digits'],
  ['2026-02-30T10:00:00Z,a,$,1', 'is no time'],
  ['1775203200,a,$,1', 'add --seconds'],
  ['1.7752E+12,a,$,1', 'a spreadsheet has rounded'],
  ['1775203200000,a,$,21,5', 'a decimal comma needs quotes'],
  ['1775203200000,a,$,"1,234"', 'its comma may be'],
  ['1775203200000,k\xfcche,$,1', 'not UTF-8'],
])('the row %s is refused with its cause', async (row, cause) => {
  await expect(rowsOf(Buffer.from(`time,subject,field,value\n${row}\n`, 'latin1'))).rejects.toThrow(cause);
});

test('an export, deleted and imported again, is the same, and a backup can hold it', async () => {
  const gateway = await startGateway({ history: {} });
  const start = Date.now() - 3 * DAY;
  const states = ['=1+1', "'quoted", '007', 'true', true, 'a,"b"', 'NA', '-'].map((state, n) => [start + n, state]);
  await importInto(gateway, 'shed', sensor(20_000, start), '$.t');
  await importInto(gateway, '=door;1', states);
  const file = join(scratchDir(), 'all.csv');
  expect(await gateway.cli(['history', 'export', file])).toMatchObject({ code: 0 });
  expect((await gateway.cli(['history', 'delete', '--all'])).stdout).toBe('Deleted 20008 readings of 2 series.\n');
  expect((await gateway.cli(['history', 'import', file])).stdout).toBe('Imported 20008 readings.\n');
  expect((await readingsOf(gateway, { subject: '=door;1' })).readings).toEqual(states);
  expect(await (await gateway.admin('/api/v1/readings?format=csv')).text()).toBe(readFileSync(file, 'utf8'));

  const backup = join(scratchDir(), 'site.backup');
  expect(await gateway.cli(['backup', backup])).toMatchObject({ code: 0 });
  await gateway.stop();
  const other = prepareGateway({});
  expect(await other.cli(['restore', backup])).toMatchObject({ code: 0 });
  await other.start();
  expect((await other.cli(['history', 'list', '--topic', 'shed'])).stdout).toMatch(/shed +\$\.t .* 20000\n$/);
});
