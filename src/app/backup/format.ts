import { pipeline, type Readable } from 'node:stream';
import { constants, createGunzip, createGzip } from 'node:zlib';
import { describeError, OperatorError } from '../../core/errors.ts';
import { ignore } from '../../core/waiting.ts';

const BACKUP_FORMAT = 1;
const OPENING = '{"edgebridge_backup":';
export const MAX_FILES_BYTES = 16 << 20;
const MAX_HEADER_BYTES = 64 << 20;
/** Each chunk is a trip to the thread pool and back. */
export const CHUNK_BYTES = 256 << 10;
const NEWLINE = 0x0a;

/** A backup is gzip of one line of this JSON followed by the store file. Gzip's checksum covers both. */
export interface BackupHeader {
  version: string;
  created_at: string;
  /** Base64. */
  config: string;
  admin_key?: string | undefined;
  /** The files that the config names within its own folder: base64 by relative path. */
  files: Record<string, string>;
  /** The files that it names elsewhere. */
  left_out: string[];
  store_bytes: number;
}

export function packBackup(header: BackupHeader, store: Readable | undefined): Readable {
  const gzip = createGzip({ level: constants.Z_BEST_SPEED, chunkSize: CHUNK_BYTES });
  gzip.write(`${JSON.stringify({ edgebridge_backup: BACKUP_FORMAT, ...header })}\n`);
  return store ? pipeline(store, gzip, ignore) : gzip.end();
}

function parseHeader(line: Buffer): BackupHeader {
  const header = JSON.parse(line.toString()) as BackupHeader & { edgebridge_backup: number };
  if (header.edgebridge_backup <= BACKUP_FORMAT) return header;
  throw new OperatorError(`this backup is from edgebridge ${header.version}, whose format is newer; upgrade first`);
}

function unusable(error: unknown): OperatorError {
  if (error instanceof OperatorError) return error;
  const cause = describeError(error).replace(
    'incorrect header check',
    'it is not gzip; was it unpacked, or saved as text?',
  );
  return new OperatorError(`not a whole edgebridge backup: ${cause}`, { exitCode: 2 });
}

/** Damage anywhere shows by the time `store` has been read to its end, so act on nothing before that. */
export async function unpackBackup(source: Readable): Promise<{ header: BackupHeader; store: AsyncIterable<Buffer> }> {
  const chunks: AsyncIterableIterator<Buffer> = pipeline(source, createGunzip({ chunkSize: CHUNK_BYTES }), ignore)[
    Symbol.asyncIterator
  ]();

  async function* rest(first: Buffer, expectedBytes: number): AsyncGenerator<Buffer> {
    let bytes = first.length;
    try {
      yield first;
      for await (const chunk of chunks) {
        bytes += chunk.length;
        yield chunk;
      }
      if (bytes !== expectedBytes) throw new Error(`its store has ${bytes} bytes of ${expectedBytes}`);
    } catch (error) {
      throw unusable(error);
    }
  }

  try {
    const line: Buffer[] = [];
    for (let bytes = 0; bytes < MAX_HEADER_BYTES; ) {
      const { value: chunk, done } = await chunks.next();
      if (done || (bytes === 0 && !OPENING.startsWith(chunk.toString('utf8', 0, OPENING.length)))) break;
      const end = chunk.indexOf(NEWLINE);
      if (end >= 0) {
        const header = parseHeader(Buffer.concat([...line, chunk.subarray(0, end)]));
        return { header, store: rest(chunk.subarray(end + 1), header.store_bytes) };
      }
      line.push(chunk);
      bytes += chunk.length;
    }
    throw new Error('it has no backup header');
  } catch (error) {
    throw unusable(error);
  }
}

export function backupName(id: string): string {
  const stamp = new Date().toISOString().slice(0, 19).replace(/[-:]/g, '');
  return `${id.replace(/[^\w.-]/g, '_')}-${stamp}.backup`;
}
