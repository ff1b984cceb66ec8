import { type Headers, Message, NO_HEADERS, type QoS, RUN_ID } from '../core/message.ts';
import { clockMark, correctStoredTime } from '../core/wall-clock.ts';
import { allocateRecord } from './records.ts';

interface Extras {
  headers?: Headers | undefined;
  expiresAt?: number | undefined;
  via?: readonly string[] | undefined;
  ageUnknown?: true | undefined;
  /** Set if the time is provisional: see `clockMark`. */
  clock?: string | undefined;
}

type Envelope = [
  id: string,
  subject: string,
  receivedAt: number,
  run: string,
  sequence: number,
  qos: QoS | null,
  retained: 0 | 1,
  extras: Extras | null,
  note: unknown,
];

const LENGTH_BYTES = 4;

/** The envelope's length, the envelope as JSON, then the payload. `note` is any small JSON of the caller's. */
export function encodeMessage(message: Message, note?: unknown): Buffer {
  const { id, subject, receivedAt, sequence, qos, retained, headers, expiresAt, via, payload } = message;
  const plain = headers === NO_HEADERS && expiresAt === undefined && via.length === 0;
  let extras: Extras | null = plain ? null : { headers, expiresAt, via };
  if (message.timeProvisional) extras = { ...extras, clock: clockMark() };
  if (message.ageUnknown) extras = { ...extras, ageUnknown: true };
  const envelope: Envelope = [id, subject, receivedAt, RUN_ID, sequence, qos ?? null, retained ? 1 : 0, extras, note];
  const json = JSON.stringify(envelope);
  const jsonBytes = Buffer.byteLength(json);
  const record = allocateRecord(LENGTH_BYTES + jsonBytes + payload.length);
  record.writeUInt32BE(jsonBytes);
  record.write(json, LENGTH_BYTES);
  record.set(payload, LENGTH_BYTES + jsonBytes);
  return record;
}

export function decodeMessage<Note = unknown>(record: Buffer): { message: Message; note: Note } {
  const payloadStart = LENGTH_BYTES + record.readUInt32BE();
  const envelope: Envelope = JSON.parse(record.toString('utf8', LENGTH_BYTES, payloadStart));
  const [id, subject, receivedAt, run, sequence, qos, retained, extras, note] = envelope;
  const corrected = extras?.clock ? correctStoredTime(receivedAt, extras.clock) : undefined;
  const message = new Message({
    subject,
    payload: record.subarray(payloadStart),
    id,
    headers: extras?.headers,
    retained: retained === 1,
    qos: qos ?? undefined,
    expiresAt: extras?.expiresAt,
    receivedAt: corrected?.time ?? receivedAt,
    timeProvisional: corrected?.provisional,
    ageUnknown: extras?.ageUnknown,
    sequence: run === RUN_ID ? sequence : 0,
    via: extras?.via,
  });
  return { message, note: (note ?? undefined) as Note };
}
