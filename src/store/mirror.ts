import { appendFile, rm } from 'node:fs/promises';
import { SerialQueue } from '../core/serial-queue.ts';
import { ignore } from '../core/waiting.ts';
import { OWNER_ONLY, replaceFile, tryReadFile } from '../platform/files.ts';
import { CLOCK_KEY, FORMAT_KEY, HEADER_PREFIX, isEntryKey, rowPrefixOf } from './keys.ts';
import type { Key, KeyChange } from './overlay.ts';
import { type Records, startingWith, withChecksum, withoutChecksum } from './records.ts';

const HOUR_MS = 3_600_000;
/** The file is rewritten once it has doubled, and grown by at least this. */
const MIN_GROWTH_BYTES = 64 << 10;

/**
 * - `flushed`: each change is on disk in both places before it is acknowledged.
 * - `unflushed`: each change is copied, and the kernel writes it when it likes.
 * - `hourly`: for records that change with every message. An old copy is enough to find the messages again.
 */
type Copying = 'flushed' | 'unflushed' | 'hourly';

/** What people typed in, and what other records cannot be found or used without. */
const MIRRORED: [prefix: Key, Copying][] = [
  [rowPrefixOf('broker-users'), 'flushed'],
  [rowPrefixOf('console-boards'), 'flushed'],
  [rowPrefixOf('console-sessions'), 'flushed'],
  [rowPrefixOf('broker-sessions'), 'unflushed'],
  [rowPrefixOf('broker-subscriptions'), 'unflushed'],
  [rowPrefixOf('mqtt-subscriptions'), 'unflushed'],
  [rowPrefixOf('dlq-eras'), 'unflushed'],
  [rowPrefixOf('queue-groups'), 'hourly'],
  [HEADER_PREFIX, 'hourly'],
  [CLOCK_KEY, 'hourly'],
  [FORMAT_KEY, 'hourly'],
];

const copyingOf = (key: Key): Copying | undefined =>
  isEntryKey(key) ? undefined : MIRRORED.find(([prefix]) => key.startsWith(prefix))?.[1];

/** Whether the mirror's copy of this record is as new as the store's. */
export const isMirroredExactly = (key: Key): boolean => copyingOf(key) === 'flushed';

export const mirrorPathOf = (store: string): string => `${store}-mirror`;

/** A line is the key and the value in base64, under a checksum of both. An empty value means a removal. */
function encodeLine({ key, value = Buffer.alloc(0) }: KeyChange): string {
  return `${btoa(key)} ${withChecksum(value, key).toString('base64')}\n`;
}

function decodeLine(line: string): KeyChange | undefined {
  const [encodedKey = '', encodedValue = ''] = line.split(' ');
  const key = Buffer.from(encodedKey, 'base64').toString('latin1');
  const value = withoutChecksum(Buffer.from(encodedValue, 'base64'), key);
  return value && { key, value: value.length > 0 ? value : undefined };
}

export interface MirrorContents {
  /** The latest change to each key. */
  changes: KeyChange[];
  /** In a way that no power cut explains. */
  damaged: boolean;
  /** A later change to a key may be missing. */
  mayBeOld: boolean;
}

/**
 * A second copy, in a file of its own, of the few records whose loss would cost much more than themselves. It is read only
 * to repair the store. Changes are appended, and each start rewrites it from the store.
 */
export class Mirror {
  readonly #path: string;
  readonly #records: Records;
  readonly #writes = new SerialQueue();
  readonly #copiedThisHour = new Set<Key>();
  #hourEnds = 0;
  /** How much may be appended before the next rewrite. */
  #room = 0;

  constructor(store: string, records: Records) {
    this.#path = mirrorPathOf(store);
    this.#records = records;
  }

  async read(): Promise<MirrorContents> {
    const lines = ((await tryReadFile(this.#path)) ?? '').toString('latin1').split('\n');
    // A power cut may leave the last line unfinished, and on ext4 zeros in place of what was appended.
    const unfinished = lines.pop() as string;
    const changes = lines.flatMap((line) => decodeLine(line) ?? []);
    const damaged = changes.length < lines.length || !/^[\w+/= ]*\0*$/.test(unfinished);
    return {
      changes: [...new Map(changes.map((change) => [change.key, change])).values()],
      damaged,
      mayBeOld: damaged || unfinished.endsWith('\0'),
    };
  }

  /** Call before the store takes the changes, and wait for the result. If the store then fails, call `rewrite`. */
  copy(changes: readonly KeyChange[]): Promise<void> | undefined {
    if (performance.now() >= this.#hourEnds) {
      this.#hourEnds = performance.now() + HOUR_MS;
      this.#copiedThisHour.clear();
    }
    const due = changes.filter((change) => this.#isDue(change));
    if (due.length === 0) return undefined;
    const text = due.map(encodeLine).join('');
    const flush = due.some(({ key }) => isMirroredExactly(key));
    const written = this.#write(async () => {
      if (this.#room <= 0) await this.#rewrite();
      this.#room -= text.length;
      await appendFile(this.#path, text, { flush, mode: OWNER_ONLY });
    });
    return flush ? written : undefined;
  }

  rewrite(): Promise<void> {
    this.#copiedThisHour.clear();
    return this.#write(() => this.#rewrite());
  }

  /** Resolves once nothing is being written. */
  idle(): Promise<void> {
    return this.#writes.idle();
  }

  #isDue({ key, value }: KeyChange): boolean {
    const copying = copyingOf(key);
    if (copying !== 'hourly') return copying !== undefined;
    if (value && this.#copiedThisHour.has(key)) return false;
    if (value) this.#copiedThisHour.add(key);
    else this.#copiedThisHour.delete(key);
    return true;
  }

  /** A mirror that missed a change could bring back a removed login, so it goes until a rewrite succeeds. */
  #write(write: () => Promise<void>): Promise<void> {
    return this.#writes.run(async () => {
      try {
        await write();
      } catch {
        this.#room = 0;
        await rm(this.#path).catch(ignore);
      }
    });
  }

  async #rewrite(): Promise<void> {
    let text = '';
    for (const [prefix] of MIRRORED) {
      for (const key of this.#records.keys(startingWith(prefix))) {
        const value = this.#records.get(key);
        if (value) text += encodeLine({ key, value: withChecksum(value) });
      }
    }
    await (text ? replaceFile(this.#path, text) : rm(this.#path, { force: true }));
    this.#room = Math.max(text.length, MIN_GROWTH_BYTES);
  }
}
