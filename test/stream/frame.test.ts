import { isUtf8 } from 'node:buffer';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { documentIsJson, rawMembers, seen } from '../../src/core/json-syntax.ts';
import { Message, type MessageInit } from '../../src/core/message.ts';
import { Ring } from '../../src/stream/ring.ts';

const SEEDED = { seed: 3, numRuns: 3000 };

function frameOf(payload: Buffer | string, init: Partial<MessageInit> = {}, sequence = 7) {
  const message = new Message({ subject: 'a/b', id: 'm', receivedAt: 5, payload: Buffer.from(payload), ...init });
  const frame = new Ring(Buffer.alloc(0), 4096, 0).append(message, sequence);
  return { frame, text: frame.buffer.toString('utf8', frame.start, frame.start + frame.length) };
}

function parses(text: string) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

test('a frame has an id, an event name and one line of data', () => {
  expect(frameOf('{"value":22.5}').text).toMatch(
    /^id: [\w-]{8}\.7\nevent: message\ndata: \{"id":"m","subject":"a\/b","ts":5,"payload":\{"value":22\.5\}\}\n\n$/,
  );
  for (const sequence of [9, 10, 999_999_999, 2 ** 31 - 1, 2 ** 31, 10 ** 14]) {
    expect(frameOf('1', {}, sequence).text).toContain(`.${sequence}\nevent`);
  }
});

test("a frame has the gateway's own id of a message, however the sequence numbers run", () => {
  for (const sequence of [
    0,
    1,
    99,
    100,
    101,
    199,
    200,
    999,
    1000,
    150,
    2 ** 31 + 5,
    2 ** 31 + 6,
    10 ** 14 - 1,
    10 ** 14,
  ]) {
    const init = { id: undefined, sequence, receivedAt: -1.2345678901234567e-100 };
    const { text } = frameOf('"\\"', init, sequence);
    const { id } = new Message({ subject: '', payload: Buffer.alloc(0), sequence });
    expect(text).toContain(
      `.${sequence}\nevent: message\ndata: {"id":"${id}","subject":"a/b","ts":${init.receivedAt},`,
    );
  }
});

test.each([
  ['{"n":9007199254740993,"t":21.50}', '"payload":{"n":9007199254740993,"t":21.50}'],
  ['\ufeff{\r\n "a": 1\r}\n', '"payload":{ "a": 1}'],
  ['{"t":nan}', '"encoding":"text","payload":"{\\"t\\":nan}"'],
  ['', '"encoding":"text","payload":""'],
  ['1\n2', '"encoding":"text","payload":"1\\n2"'],
  ['a\n\nid: 7\r\nb', '"encoding":"text","payload":"a\\n\\nid: 7\\r\\nb"'],
  ['1,"subject":"forged"', '"encoding":"text","payload":"1,\\"subject\\":\\"forged\\""'],
  [Buffer.from([0, 0xff, 0xfe, 0x0a]), '"encoding":"base64","payload":"AP/+Cg=="'],
  [Buffer.from('"\xb0C"', 'latin1'), '"encoding":"base64","payload":"IrBDIg=="'],
])('the payload %j is written as %s', (payload, written) => {
  expect(frameOf(payload).text.split('"ts":5,')[1]).toBe(`${written}}\n\n`);
});

test.each([
  ['text', Buffer.from('é"\n😀'.repeat(30_001))],
  ['base64', Buffer.alloc(200_000, Buffer.from([0xff, 0, 1, 2, 3]))],
] as const)('a large %s payload comes back whole', (encoding, payload) => {
  const { frame, text } = frameOf(payload);
  expect([text.includes(`"encoding":"${encoding}"`), frame.message.payload.equals(payload)]).toEqual([true, true]);
});

test('JSON loses its line breaks and nothing else', () => {
  const space = fc.string({ unit: fc.constantFrom(...' \t\r\n'), maxLength: 6 });
  fc.assert(
    fc.property(fc.array(fc.tuple(space, fc.constantFrom('1', '"é"', '"abcdefg"'), space)), space, (items, end) => {
      const json = `[${items.map((parts) => parts.join(''))}]${end}`;
      expect(frameOf(json).text.split('"payload":')[1]).toBe(`${json.replace(/[\r\n]/g, '')}}\n\n`);
    }),
    { ...SEEDED, numRuns: 500 },
  );
});

test('a subject is written the same whatever its slot held before', () => {
  const subject = fc.string({ unit: fc.constantFrom(...'a/"\\\n\x7fü😀', '\ud800'), maxLength: 40, size: 'max' });
  fc.assert(
    fc.property(subject, fc.constantFrom(1, 2, 8191), (subject, subjectSlot) => {
      expect(frameOf('1', { subject, subjectSlot }).text).toBe(frameOf('1', { subject }).text);
    }),
    { ...SEEDED, numRuns: 500 },
  );
});

test('a frame that a ring has handed out never changes, although pages that nobody saw are used again', () => {
  fc.assert(
    fc.property(fc.array(fc.constantFrom('append', 'read', ...Array(12).fill('store')), { size: 'large' }), (steps) => {
      const ring = new Ring(Buffer.alloc(0), 32 * 1024, 0);
      const given = steps.flatMap((step, n) => {
        const message = new Message({ subject: 'a', payload: Buffer.from(String(n + 1)) });
        if (step === 'append') return [ring.append(message, n + 1)];
        ring.store(message, n + 1);
        return step === 'read' ? [...ring.pageAfter(n), ...ring.pageAfter(0)] : [];
      });
      expect(given.map(({ message }) => message.json())).toEqual(given.map(({ sequence }) => sequence));
    }),
    { ...SEEDED, numRuns: 100 },
  );
});

test('retained and headers appear only when there is something to say', () => {
  expect(frameOf('1', { headers: {} }).text).not.toMatch(/retained|headers/);
  expect(frameOf('1', { retained: true, headers: { a: 'b' } }).text).toContain('"retained":true,"headers":{"a":"b"}');
});

const TOKENS = [...'{}[],:"\\ \n\r\t-+.eE01a/u\0\x7fü'].concat('true', 'false', 'null', '"k":', '"\\u00e9"', '1.5');
const nearlyJson = fc.oneof(
  fc.array(fc.constantFrom(...TOKENS), { maxLength: 8 }).map((tokens) => tokens.join('')),
  fc.jsonValue().map((value) => JSON.stringify(value, null, 1)),
  fc
    .tuple(fc.json(), fc.nat(), fc.nat(2), fc.constantFrom('', ...TOKENS))
    .map(([text, at, cut, token]) => text.slice(0, at % text.length) + token + text.slice((at % text.length) + cut)),
);

test('the syntax check agrees with JSON.parse', () => {
  const agrees = (text: string) =>
    documentIsJson(Buffer.from(text)) === parses(text) &&
    (rawMembers(Buffer.from(text)) !== undefined) === (parses(text) && text.trim().startsWith('{'));
  fc.assert(fc.property(nearlyJson, agrees), { ...SEEDED, numRuns: 20_000 });
  const deep = '[{"a":'.repeat(100_000);
  expect(documentIsJson(Buffer.from(`${deep}0${'}]'.repeat(100_000)}`))).toBe(true);
  expect(documentIsJson(Buffer.from(`${deep}0${']}'.repeat(100_000)}`))).toBe(false);
});

test('a wrong bracket is found at any depth, in any mix of arrays and objects', () => {
  const nest = fc.letrec((tie) => ({
    value: fc.oneof({ maxDepth: 9 }, fc.constant(1), tie('array'), tie('object'), tie('array'), tie('object')),
    array: fc.array(tie('value'), { maxLength: 2 }),
    object: fc.dictionary(fc.constantFrom('a', 'bc'), tie('value')),
  })).value;
  fc.assert(
    fc.property(nest, (value) => {
      const bytes = Buffer.from(JSON.stringify([value, 'x'.repeat(32), value]));
      expect(documentIsJson(bytes)).toBe(true);
      for (const [at, byte] of bytes.entries()) {
        // An array's bracket and an object's differ in one bit.
        if (
          '[]{}'.includes(String.fromCharCode(byte)) &&
          documentIsJson(Buffer.from(bytes).fill(byte ^ 0x20, at, at + 1))
        )
          expect.fail(`${bytes} at ${at}`);
      }
    }),
    { ...SEEDED, numRuns: 100 },
  );
});

test('the check still agrees with JSON.parse once it has met every class of four bytes', () => {
  const kinds = [...' \t\n{}[],:"\\/+-.01abeflnrstuAEx\0\x80'].map((character) => character.charCodeAt(0));
  const bytes = Buffer.alloc(32).fill('[', 0, 1);
  for (let n = 0; n < kinds.length ** 4; n++) {
    for (let at = 1, rest = n; at <= 4; at++, rest = Math.floor(rest / kinds.length))
      bytes[at] = kinds[rest % kinds.length] as number;
    documentIsJson(bytes);
  }
  const padded = nearlyJson.map((text) => `[${' '.repeat(32)}${text}]`);
  fc.assert(
    fc.property(padded, (text) => documentIsJson(Buffer.from(text)) === parses(text)),
    { ...SEEDED, numRuns: 5000 },
  );
});

test('any byte at any place in a document is judged as JSON.parse judges it', () => {
  const document = ' {"a" : [-0.5e+10, 12E3,true,false ,null,{ },[]],"\\u00eF\\n":0}';
  for (let byte = 0; byte < 128; byte++) {
    for (let at = 0; at < document.length; at++) {
      const bytes = Buffer.from(document).fill(byte, at, at + 1);
      if (documentIsJson(bytes) !== parses(bytes.toString())) expect.fail(bytes.toString());
    }
  }
});

test('any byte at any place in a long string is judged as JSON.parse judges it', () => {
  for (let byte = 0; byte < 256; byte++) {
    for (let at = 510; at < 550; at++) {
      const bytes = Buffer.from(`"${'x'.repeat(549)}"`).fill(byte, at, at + 1);
      const verdict = [documentIsJson(bytes), seen.nonAscii];
      if (verdict.join() !== [parses(bytes.toString('latin1')), byte > 127].join()) expect.fail(`${byte} at ${at}`);
    }
  }
});

test('a long text that repeats itself is judged as JSON.parse judges it, wherever it is changed', () => {
  // The same name at several depths and within strings makes some guesses at twin commas wrong.
  const item = fc.constantFrom(
    '{"a":1,"name":"x"}',
    '{"a":{"a":-2.5,"name":[1,2]},"name":null}',
    '[[[{"a":1,"name":2}]]]',
    '"1,2,\\"name"',
    '12.5',
    '1',
  );
  const change = fc.tuple(fc.nat(), fc.nat(1), fc.constantFrom('', ...TOKENS));
  const seed = fc.array(item, { minLength: 1, maxLength: 7 });
  const verdicts = new Set<boolean>();
  fc.assert(
    fc.property(
      seed,
      fc.integer({ min: 4000, max: 40_000 }),
      fc.constantFrom(',', ', ', ',\n  '),
      change,
      (items, size, comma, [place, cut, token]) => {
        const run = items.join(comma);
        const whole = `[${Array(Math.ceil(size / run.length))
          .fill(run)
          .join(comma)}]`;
        const at = place % whole.length;
        for (const text of [whole, whole.slice(0, at) + token + whole.slice(at + cut)]) {
          const valid = parses(text);
          verdicts.add(valid);
          expect(documentIsJson(Buffer.from(text))).toBe(valid);
          if (valid) expect(seen).toEqual({ lineBreak: /[\r\n]/.test(text), nonAscii: text.includes('ü') });
        }
      },
    ),
    { ...SEEDED, numRuns: 1500 },
  );
  expect(verdicts.size).toBe(2);
});

test('a fault or a letter beyond ASCII is found at every place of a long list', () => {
  const list = Buffer.from(JSON.stringify(Array(330).fill({ id: 'ab', on: 1 })));
  for (let at = 0; at < list.length; at++) {
    for (const byte of [0x22, 0x0a, 0xe9]) {
      const bytes = Buffer.from(list).fill(byte, at, at + 1);
      const valid = documentIsJson(bytes);
      // JSON.parse would take too long for them all.
      const expected = byte === 0xe9 ? /[a-z]/.test(String.fromCharCode(list[at] as number)) : byte === list[at];
      if (valid !== expected || (valid && seen.nonAscii !== (byte === 0xe9))) expect.fail(`${byte} at ${at}`);
    }
  }
});

test("an object's members are found as they were written", () => {
  fc.assert(
    fc.property(fc.dictionary(fc.string(), fc.jsonValue()), fc.nat(2), (object, indent) => {
      const text = JSON.stringify(object, null, indent);
      const members = [...(rawMembers(Buffer.from(text)) ?? [])].map(([name, raw]) => [name, JSON.parse(`${raw}`)]);
      expect(members).toEqual(Object.entries(JSON.parse(text)));
    }),
    { ...SEEDED, numRuns: 300 },
  );
});

test('any message is one frame from which it can be read back', () => {
  const text = fc.string({ unit: fc.constantFrom(...'a\n\r"\\\0ü\u2028😀', '\ud800', ',"payload":') });
  const payloads = fc.oneof(fc.uint8Array(), nearlyJson, text).map((bytes) => Buffer.from(bytes));
  // JSON.parse in Node 24.16 misreads an escaped key once it has met a key with a backslash in the same place.
  const name = text.filter((key) => !key.includes('\\'));
  fc.assert(
    fc.property(payloads, text, text, fc.dictionary(name, text, { maxKeys: 2 }), (payload, subject, id, headers) => {
      const { frame, text: written } = frameOf(payload, { subject, id, headers });
      const [, , line = '', ...rest] = written.split(/\r\n|\r|\n/);
      expect(rest).toEqual(['', '']);
      const data = JSON.parse(line.slice('data: '.length));
      expect([data.subject, data.id, data.headers ?? {}]).toEqual([subject, id, headers]);
      const read = frame.message;
      expect(read.subject).toBe(subject);
      if (isUtf8(payload) && parses(payload.toString())) {
        expect([data.encoding, data.payload]).toEqual([undefined, JSON.parse(payload.toString())]);
        expect(JSON.parse(read.payload.toString())).toEqual(data.payload);
      } else {
        expect(Buffer.from(data.payload, isUtf8(payload) ? 'utf8' : 'base64')).toEqual(payload);
        expect(read.payload).toEqual(payload);
      }
    }),
    { ...SEEDED, numRuns: 1500 },
  );
});
