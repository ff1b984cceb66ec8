import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decode } from '../../src/connectors/sqs/decode.ts';
import { encode } from '../../src/connectors/sqs/encode.ts';
import { spec } from '../../src/connectors/sqs/spec.ts';
import { message } from '../support/connector-parts.ts';

const options = (more = {}) => spec.sender.options.parse({ queue_name: 'q', ...more });
const awkward = ['', '\0', '\uffff', '\ufffe', '\ud800', '\ufeff', '-', 'Subject', 'AWS.x', 'a..b', '.a', '__proto__'];
const text = fc.oneof(fc.string({ unit: 'binary' }), fc.stringMatching(/^\w{1,5}$/), fc.constantFrom(...awkward));
const isXml = (value: string) =>
  [...value].every((character) => {
    const code = character.codePointAt(0);
    return (
      [9, 10, 13].includes(code) || (code >= 32 && code < 0xd800) || (code >= 0xe000 && code < 0xfffe) || code > 0xffff
    );
  });

test("any message is within the service's rules, and comes back as it went", () => {
  const payloads = fc.oneof(text, fc.uint8Array()).map((value) => Buffer.from(value));
  const headers = fc.dictionary(text, text, { maxKeys: 30, size: 'max' });
  const property = fc.property(payloads, text, text.filter(Boolean), headers, (payload, subject, id, headers) => {
    const { entry, bytes } = encode(message(payload, { subject, id, headers, receivedAt: 1234 }), options());
    const attributes = Object.entries(entry.MessageAttributes);
    expect(attributes.length).toBeLessThanOrEqual(10);
    for (const [name] of attributes) expect(name).not.toMatch(/^(aws\.|amazon\.|\.|$)|\.\.|\.$|[^\w.-]/i);
    const values = [entry.MessageBody, ...attributes.map(([, { StringValue }]) => StringValue)];
    expect(values.every((value) => value !== '' && isXml(value))).toBe(true);
    expect(bytes).toBe(Buffer.byteLength([...values, ...attributes.map(([name]) => `${name}String`)].join('')));
    const back = decode({ Body: entry.MessageBody, MessageAttributes: entry.MessageAttributes }, 'q', false);
    expect([back.payload, back.subject, back.id, back.receivedAt]).toEqual([payload, subject, id, 1234]);
    expect(new Map(Object.entries(back.headers))).toEqual(new Map(Object.entries(headers)));
  });
  fc.assert(property, { seed: 1, numRuns: 400 });
});

test('a FIFO group is the partition key, else the configured group, else the subject', () => {
  const group = (headers, more) =>
    encode(message('x', { headers }), options({ fifo: true, ...more })).entry.MessageGroupId;
  expect(group({ 'partition-key': 'k' }, { message_group_id: 'g' })).toBe('k');
  expect(group({}, { message_group_id: 'g' })).toBe('g');
  expect(group({}, {})).toBe('sensors/room-1');
  expect(group({ 'partition-key': 'with a space' }, {})).toMatch(/^[0-9a-f]{64}$/);
});

test('an SNS notification is unwrapped only if asked, and only if it is one', () => {
  const notification = {
    Type: 'Notification',
    TopicArn: 'arn:aws:sns:eu-west-1:123456789012:alarms',
    MessageId: 'n-1',
    Subject: 'fire',
    Message: '{"floor":2}',
    MessageAttributes: { site: { Type: 'String', Value: 'north' }, broken: null },
  };
  const Body = JSON.stringify(notification);
  expect(decode({ Body }, 'q', true)).toMatchObject({
    id: 'n-1',
    subject: 'fire',
    payload: Buffer.from('{"floor":2}'),
    headers: { site: 'north', 'sns.topic-arn': notification.TopicArn },
  });
  expect(String(decode({ Body }, 'q', false).payload)).toBe(Body);
  for (const other of ['{', 'null', JSON.stringify({ ...notification, TopicArn: '' })]) {
    expect(String(decode({ Body: other }, 'q', true).payload)).toBe(other);
  }
});

test('a body that is not what its attributes say passes as it is', () => {
  const MessageAttributes = {
    'x-bridge.encoding': { DataType: 'String', StringValue: 'base64' },
    'x-bridge.overflow': { DataType: 'String', StringValue: '{"subject":5,"headers":null}' },
  };
  const received = decode({ Body: 'not base64!', MessageAttributes }, 'q', false);
  expect(received).toMatchObject({ subject: 'q', payload: Buffer.from('not base64!') });
});
