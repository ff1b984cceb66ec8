import fc from 'fast-check';
import rhea from 'rhea';
import { describe, expect, test } from 'vitest';
import { parseBrokerUrl } from '../../src/connectors/amqp/broker-url.ts';
import { steadyNow } from '../../src/core/clock.ts';
import { Message } from '../../src/core/message.ts';
import { fromAmqp10, toAmqp10 } from '../../src/protocol/amqp/amqp10.ts';
import { fromAmqp091, toAmqp091Properties } from '../../src/protocol/amqp/amqp091.ts';
import { HEADER } from '../../src/protocol/amqp/headers.ts';

const text = (minLength = 0, maxLength = 20) => fc.string({ unit: 'binary', minLength, maxLength });
const messages = fc
  .record({
    id: text(1, 120),
    subject: text(1),
    payload: fc.uint8Array().map((bytes) => Buffer.from(bytes)),
    headers: fc.dictionary(
      fc.oneof(text(), fc.constantFrom(...Object.values(HEADER))),
      fc.oneof(text(), text(100, 150), fc.constantFrom('0', '7', '007', '256')),
    ),
  })
  .map((init) => new Message(init));
const essence = ({ id, subject, payload, headers }: Message) => ({ id, subject, payload, headers: { ...headers } });
const overTheWire = (message) => rhea.message.decode(rhea.message.encode(message));
const SEEDED = { seed: 1, numRuns: 300 };

describe('AMQP 0.9.1', () => {
  test('a message comes back as it went', () => {
    const property = fc.property(messages, (sent) => {
      expect(essence(fromAmqp091(toAmqp091Properties(sent), sent.payload, sent.subject))).toEqual(essence(sent));
    });
    fc.assert(property, SEEDED);
  });

  test('an expiration of 0, or one that is no number, is no expiry', () => {
    const expiry = (expiration) => fromAmqp091({ expiration }, Buffer.alloc(0), 's').expiresAt;
    expect(['0', '-5', 'soon', undefined].map(expiry)).toEqual([undefined, undefined, undefined, undefined]);
    expect(expiry('60000') - steadyNow()).toBeGreaterThan(30_000);
  });

  test('a header that nests without end does not stop the message', () => {
    const deep = Array.from({ length: 50_000 }).reduce((inner) => [inner], []);
    const price = { '!': 'decimal', value: { places: 2, digits: 1999 } };
    const { headers } = fromAmqp091({ headers: { deep, price, none: null } }, Buffer.alloc(0), 's');
    expect(headers).toEqual({ deep: expect.any(String), price: '19.99', none: '' });
  });
});

describe('AMQP 1.0', () => {
  test('a message comes back as it went', () => {
    const property = fc.property(messages, (sent) => {
      expect(essence(fromAmqp10(overTheWire(toAmqp10(sent)), 'unused'))).toEqual(essence(sent));
    });
    fc.assert(property, SEEDED);
  });

  test.each([
    ['text', 'grüß', 'grüß'],
    ['bytes', Buffer.from('raw'), 'raw'],
    ['a map', { a: [1, true] }, '{"a":[1,true]}'],
    ['a map that looks like a section', { typecode: 117, content: 'x' }, '{"typecode":117,"content":"x"}'],
    ['a number', 21.5, '21.5'],
    ['nothing', null, ''],
    ['data sections', rhea.message.data_sections([Buffer.from('a'), Buffer.from('b')]), 'ab'],
    ['sequences', rhea.message.sequence_sections([[1], [2, 3]]), '[1,2,3]'],
  ])('a body of %s becomes a payload', (_, body, payload) => {
    expect(fromAmqp10(overTheWire({ body }), 'queue')).toMatchObject({
      subject: 'queue',
      payload: Buffer.from(payload),
    });
  });

  test('an id that is a UUID or a number becomes text', () => {
    const uuid = '123e4567-e89b-12d3-a456-426614174000';
    const id = (message_id) => fromAmqp10(overTheWire({ message_id, body: '' }), 'queue').id;
    expect([id(rhea.string_to_uuid(uuid)), id(0), id(42)]).toEqual([uuid, '0', '42']);
  });
});

test('a broker URL gives its parts', () => {
  expect(parseBrokerUrl('AMQPS://me:p%40ss%@[::1]/%2Fsite')).toEqual({
    secure: true,
    host: '::1',
    port: 5671,
    username: 'me',
    password: 'p@ss%',
    path: '/site',
  });
  expect(parseBrokerUrl('rabbit.lan:5673')).toMatchObject({ secure: false, host: 'rabbit.lan', port: 5673, path: '' });
  expect(['http://rabbit', 'amqp://', 'amqp://rabbit?heartbeat=5'].filter(parseBrokerUrl)).toEqual([]);
});
