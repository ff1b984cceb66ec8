// Sparkplug B's protobuf payload, as far as values go. Properties and metadata are skipped.
import { unzipSync } from 'node:zlib';
import protobuf from 'protobufjs';
import { describeError } from '../../../../core/errors.ts';

const COMPRESSED = 'SPBV1.0_COMPRESSED';
const MAX_BYTES = 8 << 20;

const scalarsFrom = (first: number): string =>
  ['uint32 int', 'uint64 long', 'float float', 'double double', 'bool boolean', 'string text']
    .map((field, index) => `optional ${field} = ${first + index};`)
    .join(' ');

const payloadType = protobuf
  .parse(
    `syntax = "proto2";
    message Payload {
      optional uint64 timestamp = 1; repeated Metric metrics = 2; optional uint64 seq = 3;
      optional string uuid = 4; optional bytes body = 5;
    }
    message Metric {
      optional string name = 1; optional uint64 alias = 2; optional uint64 timestamp = 3; optional uint32 datatype = 4;
      optional bool historical = 5; optional bool isNull = 7; ${scalarsFrom(10)}
      optional bytes bytes = 16; optional DataSet dataSet = 17; optional Template template = 18;
    }
    message Template { repeated Metric metrics = 2; }
    message DataSet { repeated string columns = 2; repeated uint32 types = 3; repeated Row rows = 4; }
    message Row { repeated Cell cells = 1; }
    message Cell { ${scalarsFrom(1)} }`,
  )
  .root.lookupType('Payload');

/** A 64-bit integer is given as its digits. */
export interface SparkplugScalar {
  int?: number;
  long?: string;
  float?: number;
  double?: number;
  boolean?: boolean;
  text?: string;
}

export interface Metric extends SparkplugScalar {
  name?: string;
  alias?: string;
  timestamp?: string;
  datatype?: number;
  historical?: boolean;
  isNull?: boolean;
  bytes?: Buffer;
  dataSet?: { columns?: string[]; types?: number[]; rows?: { cells?: SparkplugScalar[] }[] };
  template?: { metrics?: Metric[] };
}

export interface Payload {
  timestamp?: string;
  metrics?: Metric[];
  seq?: string;
  uuid?: string;
  body?: Buffer;
}

const parse = (bytes: Buffer): Payload => payloadType.toObject(payloadType.decode(bytes), { longs: String });

export function decodePayload(bytes: Buffer): Payload {
  try {
    const payload = parse(bytes);
    const { uuid, body } = payload;
    return uuid === COMPRESSED && body ? parse(unzipSync(body, { maxOutputLength: MAX_BYTES })) : payload;
  } catch (error) {
    throw new Error(`the payload is not Sparkplug B: ${describeError(error)}`);
  }
}
