import { hasParity, KeyParity } from './key-parity.ts';
import { FORMAT_KEY, HEADER_PREFIX, isEntryKey, PARITY_KEY } from './keys.ts';
import { entryPrefixOf, isHeaderAt, isSoundEntryKey, type LogHeader, parseHeader, sequenceOf } from './log-records.ts';
import type { Key } from './overlay.ts';
import { withoutChecksum } from './records.ts';
import { checkFile, type FileVerdict } from './repair/check.ts';

export interface Inspection extends FileVerdict {
  format: number | undefined;
  /** Whether the last commit was made by something that keeps neither the parity nor the mirror. */
  changedElsewhere: boolean;
  /** Set if the keys fail their parity. It gives the true form of the one damaged key, and nothing for any other. */
  correctKey: ((key: Key) => Key | undefined) | undefined;
}

interface EntryTally {
  prefix: Key;
  count: number;
  first: Key;
  last: Key;
}

function agrees(header: LogHeader, entries: EntryTally | undefined): boolean {
  if (!entries) return header.count === 0;
  const { count, first, last } = entries;
  return count === header.count && sequenceOf(first) >= (header.swept ?? 0) && sequenceOf(last) < header.end;
}

/** Checks store.mdb: its pages, its checksums and its keys. Unless `thorough`, it does not read the messages. */
export async function inspectStore(path: string, thorough: boolean): Promise<Inspection> {
  const found = new KeyParity();
  const tallies = new Map<Key, EntryTally>();
  let tally: EntryTally | undefined;
  let parityRecord: Buffer | undefined;
  let format: number | undefined;
  let wrongLog: string | undefined;

  const countEntry = (key: Key): void => {
    if (!tally || !key.startsWith(tally.prefix)) {
      tally = { prefix: entryPrefixOf(key), count: 0, first: key, last: key };
      tallies.set(tally.prefix, tally);
    }
    tally.count++;
    tally.last = key;
  };

  const verdict = await checkFile(path, (key, read) => {
    if (isEntryKey(key)) {
      if (!isSoundEntryKey(key)) return false;
      countEntry(key);
      if (!thorough) return true;
    }
    if (hasParity(key)) found.count(key, 1);
    const stored = read();
    const value = stored && withoutChecksum(stored);
    if (!value) return false;
    if (key === PARITY_KEY) parityRecord = Buffer.from(value);
    else if (key === FORMAT_KEY) format = Number(value.toString());
    // A header's key comes after those of all entries.
    else if (key.startsWith(HEADER_PREFIX)) {
      if (!isHeaderAt(key, value)) return false;
      const header = parseHeader(value);
      if (!agrees(header, tallies.get(entryPrefixOf(key)))) wrongLog ??= `messages of ${header.name} are misplaced`;
    }
    return true;
  });

  const expected = parityRecord && KeyParity.decode(parityRecord, verdict.transaction);
  const wrongKey = expected && !expected.equals(found) ? 'a key is damaged' : undefined;
  return {
    ...verdict,
    // Without a current parity, the last commit may be one step of a checkpoint, which leaves the counts unfinished.
    damage: verdict.damage ?? wrongKey ?? (expected && wrongLog),
    format,
    changedElsewhere: parityRecord !== undefined && verdict.transaction !== undefined && !expected,
    correctKey: wrongKey ? (key) => (hasParity(key) ? expected?.correct(key, found) : undefined) : undefined,
  };
}
