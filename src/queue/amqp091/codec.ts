// amqplib's codec encodes and decodes both directions, but its exports map hides it. This is the one file that
// reaches past that map; the version is pinned, and every test of this listener fails if these files change shape.
import { createRequire } from 'node:module';

export type FieldTable = Record<string, unknown>;

export interface Amqp091Frame {
  type: number;
  channel: number;
  payload: Buffer;
  rest: Buffer;
}

/** The arguments of the methods that the listener reads, by amqplib's names. Each method has only its own. */
export interface Fields {
  clientProperties: FieldTable;
  mechanism: string;
  response: Buffer;
  channelMax: number;
  frameMax: number;
  heartbeat: number;
  virtualHost: string;
  queue: string;
  passive: boolean;
  exclusive: boolean;
  autoDelete: boolean;
  nowait: boolean;
  arguments: FieldTable;
  prefetchSize: number;
  prefetchCount: number;
  global: boolean;
  consumerTag: string;
  noAck: boolean;
  exchange: string;
  routingKey: string;
  immediate: boolean;
  deliveryTag: number;
  multiple: boolean;
  requeue: boolean;
}

type MethodName =
  | `Connection${'Start' | 'Tune' | 'Open' | 'Close'}${'' | 'Ok'}`
  | 'ConnectionUpdateSecret'
  | `Channel${'Open' | 'Close'}${'' | 'Ok'}`
  | `${'QueueDeclare' | 'ConfirmSelect'}${'' | 'Ok'}`
  | `Basic${'Qos' | 'Consume' | 'Cancel' | 'Get' | 'Recover'}${'' | 'Ok'}`
  | `Basic${'Publish' | 'Deliver' | 'GetEmpty' | 'Ack' | 'Nack' | 'Reject' | 'Properties'}`;

interface Definitions extends Readonly<Record<MethodName, number>> {
  readonly constants: Readonly<Record<`FRAME_${'METHOD' | 'HEADER' | 'BODY' | 'HEARTBEAT' | 'END'}`, number>>;
  decode<Decoded = Fields>(id: number, bytes: Buffer): Decoded;
  encodeMethod(id: number, channel: number, fields: object): Buffer;
  encodeProperties(id: number, channel: number, bodySize: number, properties: object): Buffer;
  info(id: number): { name: string };
}

interface Framing {
  readonly PROTOCOL_HEADER: string;
  readonly HEARTBEAT_BUF: Buffer;
  readonly UnparsedBytes: new () => { bytes: Buffer; append(bytes: Buffer): void; keepOnly(rest: Buffer): void };
  /** Throws for a frame that is too large or badly ended. */
  parseFrame(bytes: Buffer, maxPayloadBytes: number): Amqp091Frame | false;
}

const inAmqplib = createRequire(createRequire(import.meta.url).resolve('amqplib'));

export const defs: Definitions = inAmqplib('./lib/defs.js');
export const framing: Framing = inAmqplib('./lib/frame.js');
export const decodeTable: (bytes: Buffer) => FieldTable = inAmqplib('./lib/codec.js').decodeFields;

/** `BasicQos` as the specification writes it: `basic.qos`. */
export function methodName(id: number): string {
  const words = defs.info(id).name.split(/(?=[A-Z])/);
  return `${words[0]}.${words.slice(1).join('-')}`.toLowerCase();
}
