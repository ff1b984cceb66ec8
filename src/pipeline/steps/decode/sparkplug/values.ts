// A metric's value as JSON. The numbers are the data types of Sparkplug 3.0.
import { fromFloat32, type NumberType, narrowed, numberType } from '../numbers.ts';
import type { Metric, SparkplugScalar } from './payload.ts';

/** Int8 to Int64, which travel as unsigned. */
const SIGNED_BITS: Readonly<Record<number, number>> = { 1: 8, 2: 16, 3: 32, 4: 64 };
const UINT32 = 7;
const FIRST_ARRAY = 22;
const BOOLEAN_ARRAY = 32;
const STRING_ARRAY = 33;
/** From Int8Array to DateTimeArray, each packed little-endian. */
const ARRAY_ITEMS = 'i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 - - i64'.split(' ').map((name) => numberType(`${name}le`));
/** A data set repeats its column names in each row. */
const MAX_DATA_SET_LENGTH = 8 << 20;

/** The data type of a metric within a template, by its name. */
export type MemberTypes = ReadonlyMap<string, Typing>;

export interface Typing {
  readonly datatype: number | undefined;
  readonly members?: MemberTypes | undefined;
}

export function typingOf({ datatype, template }: Metric): Typing {
  const members = template && new Map(template.metrics?.map((member) => [member.name ?? '', typingOf(member)]));
  return { datatype, members };
}

function scalarOf({ int, long, float, double, boolean, text }: SparkplugScalar, datatype = 0): unknown {
  const integer = int ?? long;
  if (integer === undefined) return float === undefined ? (double ?? boolean ?? text ?? null) : fromFloat32(float);
  const bits = SIGNED_BITS[datatype];
  if (bits) return narrowed(BigInt.asIntN(bits, BigInt(integer)));
  return narrowed(BigInt.asUintN(datatype === UINT32 ? 32 : 64, BigInt(integer)));
}

function numbersIn(bytes: Buffer, { bytes: width, read }: NumberType): unknown[] {
  return Array.from({ length: Math.floor(bytes.length / width) }, (_, index) => read(bytes, index * width));
}

function bytesOf(bytes: Buffer, datatype = 0): unknown {
  const item = ARRAY_ITEMS[datatype - FIRST_ARRAY];
  if (item) return numbersIn(bytes, item);
  if (datatype === STRING_ARRAY) return bytes.toString().split('\0').slice(0, -1);
  if (datatype !== BOOLEAN_ARRAY || bytes.length < 4) return bytes.toString('base64');
  const length = Math.min(bytes.readUInt32LE(), 8 * (bytes.length - 4));
  return Array.from({ length }, (_, bit) => ((bytes[4 + (bit >> 3)] as number) & (0x80 >> (bit & 7))) > 0);
}

function rowsOf({ columns = [], types = [], rows = [] }: NonNullable<Metric['dataSet']>): unknown[] {
  if (rows.length * columns.join('":,"').length > MAX_DATA_SET_LENGTH)
    throw new Error('a data set is over 8 MiB as JSON');
  return rows.map(({ cells = [] }) =>
    Object.fromEntries(columns.map((column, index) => [column, scalarOf(cells[index] ?? {}, types[index])])),
  );
}

/** `born` is what the metric's birth said, since later messages may leave the type out. */
export function metricValue(metric: Metric, born: Typing | undefined): unknown {
  const { isNull, bytes, dataSet, template } = metric;
  const datatype = metric.datatype || born?.datatype;
  if (isNull) return null;
  if (bytes) return bytesOf(bytes, datatype);
  if (dataSet) return rowsOf(dataSet);
  if (!template) return scalarOf(metric, datatype);
  const { metrics = [] } = template;
  return Object.fromEntries(
    metrics.map((member) => [member.name ?? '', metricValue(member, born?.members?.get(member.name ?? ''))]),
  );
}
