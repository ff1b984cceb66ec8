import { pipeline, type Readable } from 'node:stream';
import { constants, createGunzip, createGzip } from 'node:zlib';
import { describeError, OperatorError } from '../../core/errors.ts';
import { ignore } from '../../core/waiting.ts';

/** A backup without history keeps format 1, which release 0.2.0 restores. */
const FORMAT_WITH_HISTORY = 2;
const OPENING = '{"edgebridge_backup":';
export const MAX_FILES_BYTES = 16 << 20;
const MAX_HEADER_BYTES = 64 << 20;
/** Each chunk is a trip to the thread pool and back. */
export const CHUNK_BYTES = 256 << 10;
const NEWLINE = 0x0a;

/** A backup is gzip of one line of this JSON followed by the store's file and history's. Gzip's checksum covers all. */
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
  /** The size of each of history's files, by name, in the order in which they follow the store. */
  history_files?: Record<string, number> | undefined;
}

export function dataBytes({ store_bytes, history_files = {} }: BackupHeader): number {
  return Object.values(history_files).reduce((sum, bytes) => sum + bytes, store_bytes);
}

export interface UnpackedBackup {
  header: BackupHeader;
  /** The store's file, then history's. Damage anywhere shows by its end, so act on nothing before that. */
  data: AsyncIterable<Buffer>;
}

export function packBackup(header: BackupHeader, data: AsyncIterable<Buffer>): Readable {
  const gzip = createGzip({ level: constants.Z_BEST_SPEED, chunkSize: CHUNK_BYTES });
  const format = header.history_files ? FORMAT_WITH_HISTORY : 1;
  gzip.write(`${JSON.stringify({ edgebridge_backup: format, ...header })}\n`);
  return pipeline(data, gzip, ignore);
}

function parseHeader(line: Buffer): BackupHeader {
  const header = JSON.parse(line.toString()) as BackupHeader & { edgebridge_backup: number };
  if (header.edgebridge_backup <= FORMAT_WITH_HISTORY) return header;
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

export async function unpackBackup(source: Readable): Promise<UnpackedBackup> {
  const chunks: AsyncIterableIterator<Buffer> = pipeline(source, createGunzip({ chunkSize: CHUNK_BYTES }), ignore)[
    Symbol.asyncIterator
  ]();

  async function* rest(first: Buffer, expectedBytes: number): AsyncGenerator<Buffer> {
    let bytes = first.length;
    try {
      yield first;
      for await (const chunk of chunks) {
        bytes += chunk.length;
        if (bytes > expectedBytes) break;
        yield chunk;
      }
      if (bytes !== expectedBytes) throw new Error(`its data has ${bytes} bytes of ${expectedBytes}`);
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
        return { header, data: rest(chunk.subarray(end + 1), dataBytes(header)) };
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
