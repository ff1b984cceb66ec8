import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { LogRecords } from '../../src/store/log-records.ts';
import { scratchDir } from '../support/scratch.ts';
import { openStore } from '../support/store.ts';

export const PAGE = 4096;
const LOGS = ['outbox/uplink', '$queue/jobs', 'dlq/["route","uplink","","outage","DOWN"]'];
const TABLES = ['broker-users', 'console-boards', 'broker-sessions', 'broker-retained'];

export type Files = Record<string, Buffer>;

export const filesOf = (directory: string): Files =>
  Object.fromEntries(
    readdirSync(directory)
      .filter((name) => /^store\.mdb(-journal|-mirror)?$/.test(name))
      .map((name) => [name, readFileSync(join(directory, name))]),
  );

export function folderWith(files: Files) {
  const directory = scratchDir();
  for (const [name, bytes] of Object.entries(files)) writeFileSync(join(directory, name), bytes);
  return directory;
}

/** Every record as its users find it, by the key that it has on disk. */
export function contentsOf(store) {
  const contents = new Map<string, string>();
  for (const name of store.logNames('')) {
    const keys = new LogRecords(name, undefined);
    for (const { sequence, record } of store.log(name).read(0, 1e6)) contents.set(keys.key(sequence), String(record));
  }
  for (const name of TABLES) {
    const table = store.table(name);
    for (const { key, text } of table.values()) {
      contents.set(`t${name}\0${key}`, table.get(key)?.text === text ? text : `${text} is under another key`);
    }
  }
  return contents;
}

/**
 * A store with a past: rows were changed and removed and logs were trimmed, so its free pages hold old records. It comes
 * as a clean stop, a backup and a crash leave it.
 */
export async function sampleStores() {
  let opened = await openStore();
  const put = (table, key, text) => opened.store.table(table).put(key, { key, text: `<${table} ${key} ${text}>` });
  const append = (name, bytes) => {
    const log = opened.store.log(name);
    const label = `<${name} ${log.end}>`;
    return log.append(Buffer.from(label.repeat(Math.ceil(bytes / label.length))));
  };
  for (let round = 0; round < 4; round++) {
    for (const [index, name] of LOGS.entries()) {
      for (let n = 0; n < 12; n++) append(name, n === 5 && index === 0 ? 6000 : 200);
      opened.store.log(name).trim(round * 5);
    }
    for (const table of TABLES) {
      for (let n = 0; n < 10; n++) put(table, `k${round}${n}`, 'first'.padEnd(40, '.'));
      put(table, 'k01', `changed ${round}`);
      opened.store.table(table).remove(`k0${round + 2}`);
    }
    opened = await opened.reopen();
  }
  await opened.store.close();
  const stopped = { files: filesOf(opened.directory), contents: undefined };
  opened = await openStore(opened.directory);
  stopped.contents = contentsOf(opened.store);

  for (let commit = 0; commit < 5; commit++) {
    append(LOGS[commit % 2], 200);
    put('broker-users', `late${commit}`, 'first');
    put('broker-users', 'k01', `changed late ${commit}`);
    opened.store.table('broker-users').remove(`k1${commit}`);
    await opened.store.settle();
  }
  // For the journal's end mark.
  await setTimeout(100);
  const contents = contentsOf(opened.store);
  const crashed = { files: filesOf(opened.directory), contents };
  const copy = join(scratchDir(), 'store.mdb');
  await opened.store.backup(copy);
  await opened.store.close();
  return { stopped, crashed, restored: { files: { ...crashed.files, 'store.mdb': readFileSync(copy) }, contents } };
}
