// Many publishes in one compressed payload: a zlib stream of a 4-byte length, that much JSON, and the payloads.
// Its dictionary is the end of the batches before it on the same connection, so a small batch shrinks well too.
import { deflateSync, inflateSync } from 'node:zlib';
import { describeError } from '../../core/errors.ts';
import type { QoS } from '../../core/message.ts';
import { Refusal } from '../../core/refusal.ts';
import { encodeProperties } from '../mqtt/properties.ts';
import { STAMP_PROPERTY, type Stamp, writeStamp } from './stamp.ts';

export const MAX_BATCH_MESSAGES = 2000;
export const MAX_BATCH_BYTES: number = 1 << 20;
const DICTIONARY_BYTES = 16 << 10;
const LENGTH_BYTES = 4;
/** In the second byte of a zlib stream (RFC 1950). */
const USES_DICTIONARY = 0x20;
const RETAIN = 4;
const AGE_UNKNOWN = 8;
const QOS = 3;
const NOTHING = Buffer.alloc(0);

export interface BatchedPublish {
  readonly topic: string;
  readonly qos: QoS;
  readonly retain: boolean;
  readonly payload: Buffer;
  /** MQTT 5 properties, as in a PUBLISH. */
  readonly propertyBlock: Buffer;
}

/** A list for each field, since like compresses best beside like. Each time is counted from the one before. */
type Columns = [topics: string[], flags: number[], sizes: number[], times: number[], ids: string[], blocks: string[]];
const COLUMN_TYPES = ['string', 'number', 'number', 'number', 'string', 'string'];

const extended = (dictionary: Buffer, plain: Buffer): Buffer =>
  Buffer.concat([dictionary, plain.subarray(-DICTIONARY_BYTES)]).subarray(-DICTIONARY_BYTES);

/** Use a new one after a batch that was not accepted. */
export class BatchPacker {
  #dictionary: Buffer = NOTHING;

  pack(publishes: readonly (BatchedPublish & { stamp: Stamp })[]): Buffer {
    const times = publishes.map(({ stamp }) => Math.round(stamp.receivedAt));
    const columns: Columns = [
      publishes.map(({ topic }) => topic),
      publishes.map(({ qos, retain, stamp }) => qos | (retain ? RETAIN : 0) | (stamp.ageUnknown ? AGE_UNKNOWN : 0)),
      publishes.map(({ payload }) => payload.length),
      times.map((time, index) => time - (times[index - 1] ?? 0)),
      publishes.map(({ stamp }) => stamp.id ?? ''),
      publishes.map(({ propertyBlock }) => propertyBlock.toString('latin1')),
    ];
    const json = Buffer.from(JSON.stringify(columns));
    const plain = Buffer.concat([Buffer.alloc(LENGTH_BYTES), json, ...publishes.map(({ payload }) => payload)]);
    plain.writeUInt32BE(json.length);
    const dictionary = this.#dictionary;
    this.#dictionary = extended(dictionary, plain);
    return deflateSync(plain, dictionary.length > 0 ? { dictionary } : {});
  }
}

/** One for each connection. */
export class BatchUnpacker {
  #dictionary: Buffer = NOTHING;

  /** Each publish has its stamp among its properties. Topics and properties are still to be checked. Throws a Refusal. */
  unpack(batch: Buffer): BatchedPublish[] {
    try {
      const dictionary = (batch[1] ?? 0) & USES_DICTIONARY ? this.#dictionary : NOTHING;
      const plain = inflateSync(batch, {
        maxOutputLength: MAX_BATCH_BYTES,
        ...(dictionary.length > 0 && { dictionary }),
      });
      this.#dictionary = extended(dictionary, plain);
      return split(plain);
    } catch (error) {
      throw new Refusal('invalid_request', `a batch cannot be unpacked: ${describeError(error)}`);
    }
  }
}

function split(plain: Buffer): BatchedPublish[] {
  let at = LENGTH_BYTES + plain.readUInt32BE();
  const columns: Columns = JSON.parse(plain.toString('utf8', LENGTH_BYTES, at));
  const [topics, flags, sizes, times, ids, blocks] = columns;
  if (topics.length > MAX_BATCH_MESSAGES) throw new Error(`it has over ${MAX_BATCH_MESSAGES} messages`);
  let receivedAt = 0;
  return topics.map((topic, index): BatchedPublish => {
    const whole = COLUMN_TYPES.every((type, column) => typeof columns[column]?.[index] === type);
    const [flag, size] = [flags[index] as number, sizes[index] as number];
    if (!whole || (flag & QOS) === 3 || !Number.isInteger(size) || size < 0 || at + size > plain.length)
      throw new Error(`message ${index + 1} is malformed`);
    receivedAt += times[index] as number;
    const stamp = writeStamp({ receivedAt, ageUnknown: (flag & AGE_UNKNOWN) !== 0, id: ids[index] });
    const own = Buffer.from(blocks[index] as string, 'latin1');
    at += size;
    return {
      topic,
      qos: (flag & QOS) as QoS,
      retain: (flag & RETAIN) !== 0,
      // A copy, or one retained message would keep the whole batch in memory.
      payload: Buffer.from(plain.subarray(at - size, at)),
      propertyBlock: Buffer.concat([own, encodeProperties({ userProperties: { [STAMP_PROPERTY]: stamp } })]),
    };
  });
}
