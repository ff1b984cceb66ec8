import { Refusal } from '../../core/refusal.ts';
import { mqttTextProblem, topicNameProblem } from '../../match/topic.ts';
import { FieldReader, malformed, readText } from './field-reader.ts';
import { type MqttProperties, setOwn } from './message.ts';

// The properties of a PUBLISH, MQTT 5 section 3.3.2.3.
const PAYLOAD_FORMAT = 0x01;
export const MESSAGE_EXPIRY = 0x02;
const CONTENT_TYPE = 0x03;
const RESPONSE_TOPIC = 0x08;
const CORRELATION_DATA = 0x09;
export const SUBSCRIPTION_IDENTIFIER = 0x0b;
export const TOPIC_ALIAS = 0x23;
export const USER_PROPERTY = 0x26;

const MAX_USER_PROPERTIES = 1000;
const LONGEST_FIELD = 65_535;
export const NO_PROPERTIES: Buffer = Buffer.alloc(0);

/** A will's properties reach here unchecked, and the parser gives a list for a repeated one. */
function checkedText(text: unknown): string {
  if (typeof text !== 'string') throw malformed('a property is repeated or cut short');
  const problem = mqttTextProblem(text);
  if (problem) throw malformed(`a property is invalid: ${problem}`);
  return text;
}

function checkedResponseTopic(topic: string): string {
  const problem = topicNameProblem(topic);
  if (problem) throw new Refusal('protocol_error', `the response topic is invalid: ${problem}`);
  return topic;
}

/** Reads one property block. Subscribers get `forwarded`: the publisher's own bytes, in the publisher's order. */
export class PublishProperties {
  readonly values: MqttProperties = {};
  readonly forwarded: Buffer;
  readonly #block: Buffer;
  readonly #fields: FieldReader;
  #latin1: string | undefined;

  constructor(block: Buffer) {
    const fields = new FieldReader(block);
    this.#block = block;
    this.#fields = fields;
    let forwarded = block;
    let seen = 0;
    let userProperties = 0;
    while (!fields.done) {
      const start = fields.at;
      const id = block[fields.at++] as number;
      this.#read(id);
      if (id === USER_PROPERTY) userProperties++;
      else if (seen & (1 << (id % 31)) && id !== SUBSCRIPTION_IDENTIFIER)
        throw new Refusal('protocol_error', `property ${id} appears twice`);
      else seen |= 1 << (id % 31);
      if (userProperties > MAX_USER_PROPERTIES)
        throw new Refusal('quota', `over ${MAX_USER_PROPERTIES} user properties`);
      if (id !== MESSAGE_EXPIRY && id !== TOPIC_ALIAS && id !== SUBSCRIPTION_IDENTIFIER) continue;
      const kept = start - (block.length - forwarded.length);
      if (!fields.done) forwarded = Buffer.concat([forwarded.subarray(0, kept), block.subarray(fields.at)]);
      else forwarded = kept === 0 ? NO_PROPERTIES : forwarded.subarray(0, kept);
    }
    this.forwarded = forwarded;
  }

  #read(id: number): void {
    const { values } = this;
    const fields = this.#fields;
    if (id === USER_PROPERTY) {
      values.userProperties ??= {};
      setOwn(values.userProperties, this.#text(), this.#text());
    } else if (id === PAYLOAD_FORMAT) values.payloadFormatIndicator = this.#flag();
    else if (id === MESSAGE_EXPIRY) values.messageExpiryInterval = fields.number(4);
    else if (id === TOPIC_ALIAS) values.topicAlias = fields.number(2);
    else if (id === SUBSCRIPTION_IDENTIFIER) values.subscriptionIdentifier = fields.varint();
    else if (id === CONTENT_TYPE) values.contentType = this.#text();
    else if (id === CORRELATION_DATA) values.correlationData = this.#block.subarray(fields.skipSized(), fields.at);
    else if (id === RESPONSE_TOPIC) {
      values.responseTopic = checkedResponseTopic(this.#text());
    } else throw malformed(`property ${id} does not belong in a PUBLISH`);
  }

  #flag(): boolean {
    const value = this.#fields.number(1);
    if (value > 1) throw new Refusal('protocol_error', 'the payload format must be 0 or 1');
    return value === 1;
  }

  #text(): string {
    const start = this.#fields.skipSized();
    const end = this.#fields.at;
    // One decoding serves every ASCII string of the block.
    this.#latin1 ??= this.#block.toString('latin1');
    for (let at = start; at < end; at++) {
      const byte = this.#block[at] as number;
      if (byte < 0x20 || byte > 0x7e) return checkedText(readText(this.#block, start, end));
    }
    return this.#latin1.slice(start, end);
  }
}

/** Whether subscribers can read a property block that was stored, perhaps by a release that checked less. */
export function areReadable(block: Buffer): boolean {
  try {
    new PublishProperties(block);
    return true;
  } catch {
    return false;
  }
}

/** A number is one byte; text and bytes follow their length. */
function encodeFields(fields: readonly (number | string | Buffer)[]): Buffer {
  let size = 0;
  for (const field of fields) size += typeof field === 'number' ? 1 : 2 + Buffer.byteLength(field);
  const block = Buffer.allocUnsafe(size);
  let at = 0;
  for (const field of fields) {
    if (typeof field === 'number') {
      block[at++] = field;
      continue;
    }
    const length = typeof field === 'string' ? block.write(field, at + 2) : field.copy(block, at + 2);
    if (length > LONGEST_FIELD) throw malformed(`a property is longer than ${LONGEST_FIELD} bytes`);
    at = block.writeUInt16BE(length, at) + length;
  }
  return block;
}

/** The bytes to forward for properties that did not arrive in a PUBLISH. Throws if MQTT cannot carry them. */
export function encodeProperties(source: MqttProperties | undefined): Buffer {
  if (!source) return NO_PROPERTIES;
  const { payloadFormatIndicator, contentType, responseTopic, correlationData, userProperties } = source;
  const fields: (number | string | Buffer)[] = payloadFormatIndicator ? [PAYLOAD_FORMAT, 1] : [];
  if (contentType !== undefined) fields.push(CONTENT_TYPE, checkedText(contentType));
  if (responseTopic !== undefined) fields.push(RESPONSE_TOPIC, checkedResponseTopic(checkedText(responseTopic)));
  if (correlationData !== undefined) fields.push(CORRELATION_DATA, correlationData);
  for (const name in userProperties) {
    const values = userProperties[name];
    for (const value of Array.isArray(values) ? values : [values]) {
      fields.push(USER_PROPERTY, checkedText(name), checkedText(value));
    }
  }
  return encodeFields(fields);
}
