import { createWriteStream, readdirSync, readFileSync, type WriteStream } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { ignore } from '../../core/waiting.ts';

const FILE_NAME = /^retained-(\d+)\.log$/;
/** A record follows its length and its CRC-32. */
const HEAD_BYTES = 8;

/**
 * Records that are handed to the kernel and never flushed, so they outlive the process but perhaps not a power cut.
 * A file is removed once the store holds its records, which is mostly before the kernel has written it out.
 */
export class ChangeLog {
  /** Since the last `rotate`. */
  bytes = 0;
  readonly #directory: string;
  readonly #files = new Set<string>();
  #lastNumber = 0;
  #stream: WriteStream | undefined;

  constructor(directory: string) {
    this.#directory = directory;
  }

  /** What an earlier run left, in no order. A file ends at its first damaged record. */
  replay(): Buffer[] {
    const records: Buffer[] = [];
    for (const name of readdirSync(this.#directory)) {
      const number = FILE_NAME.exec(name)?.[1];
      if (!number) continue;
      this.#lastNumber = Math.max(this.#lastNumber, Number(number));
      this.#files.add(name);
      for (let rest = readFileSync(join(this.#directory, name)); rest.length > HEAD_BYTES; ) {
        const record = rest.subarray(HEAD_BYTES, HEAD_BYTES + rest.readUInt32BE());
        if (record.length === 0 || crc32(record) !== rest.readUInt32BE(4)) break;
        records.push(record);
        rest = rest.subarray(HEAD_BYTES + record.length);
      }
    }
    return records;
  }

  append(record: Buffer): Promise<void> {
    const framed = Buffer.allocUnsafe(HEAD_BYTES + record.length);
    framed.writeUInt32BE(crc32(record), framed.writeUInt32BE(record.length));
    framed.set(record, HEAD_BYTES);
    this.bytes += framed.length;
    this.#stream ??= this.#open();
    const stream = this.#stream;
    return new Promise((resolve, reject) => stream.write(framed, (error) => (error ? reject(error) : resolve())));
  }

  /** Later records go to a new file. Returns a function that removes the earlier ones. */
  rotate(): () => Promise<unknown> {
    const stream = this.#stream;
    const closed = stream && !stream.closed && new Promise<void>((resolve) => stream.end().once('close', resolve));
    const names = [...this.#files];
    this.#stream = undefined;
    this.bytes = 0;
    return async () => {
      await closed;
      for (const name of names) this.#files.delete(name);
      return Promise.all(names.map((name) => rm(join(this.#directory, name)).catch(ignore)));
    };
  }

  #open(): WriteStream {
    const name = `retained-${++this.#lastNumber}.log`;
    this.#files.add(name);
    return createWriteStream(join(this.#directory, name), { mode: 0o600 }).on('error', ignore);
  }
}
