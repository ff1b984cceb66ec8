import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import sparkplug from 'sparkplug-payload';
import { describe, expect, test } from 'vitest';
import { stepsSchema } from '../../src/pipeline/steps/schema.ts';
import { makeStep, SEEDED, stepMaker } from './support.ts';

describe('form and bytes', () => {
  const layout = { celsius: { type: 'i16', scale: 0.1 }, _reserved: 'u8', humidity: 'uint8', volts: 'f32le' };
  const frame = Buffer.from('ff27aa3733335340', 'hex');
  const numbers = { celsius: -21.7, humidity: 55, volts: 3.3 };

  test('a form becomes JSON', async () => {
    const { texts } = await makeStep({ decode: 'Form' });
    expect(texts('t=21.50&id=007&note=a+%22b%22\r\n')).toEqual(['{"t":21.50,"id":"007","note":"a \\"b\\""}']);
    expect(() => texts('{"a":"b=c"}')).toThrow('not a form');
  });

  test("ChirpStack's and TTN's uplinks", async () => {
    const data = frame.toString('base64');
    const chirpStack = await makeStep({ decode: { field: 'data', as: 'base64', layout } });
    expect(chirpStack.json(JSON.stringify({ deviceInfo: { devEui: '01' }, fPort: 2, data }))).toEqual(numbers);
    expect(() => chirpStack.json('{"fPort":0}')).toThrow('it needs $.data, but it is absent');
    expect(() => chirpStack.json('{"data":"AQI="}')).toThrow('needs 8 bytes, but there are 2');
    expect(() => chirpStack.json('{"data":"n/a!"}')).toThrow('needs base64 text in $.data');

    const ttn = await makeStep({
      decode: { field: '$.uplink_message.frm_payload', as: 'base64', layout, into: 'got' },
    });
    const uplink = { end_device_ids: { device_id: 'barn' }, uplink_message: { frm_payload: data } };
    expect(ttn.json(JSON.stringify(uplink))).toEqual({ ...uplink, got: numbers });
  });

  test('hex as people write it, raw bytes, bits, and no layout', async () => {
    const { json } = await makeStep({ decode: { as: 'hex', layout: { n: 'u16' } } });
    for (const text of ['1234', '0x1234', '12 34\r\n', '12:34', '"1234"']) expect(json(text)).toEqual({ n: 0x1234 });
    expect(() => json('123')).toThrow('needs hex text');
    const bits = { state: { type: 'u16', mask: 0xc000 }, millivolts: { type: 'u16', at: 0, mask: 0x3fff } };
    const raw = await makeStep({ decode: { as: 'bytes', layout: bits } });
    expect(raw.json(Buffer.from('cbf6', 'hex'))).toEqual({ state: 3, millivolts: 3062 });
    expect((await makeStep({ decode: { field: 'd', as: 'base64' } })).json('{"d":"eyJhIjoxfQ=="}')).toEqual({ a: 1 });
  });

  test('every integer type gives back what was written', async () => {
    for (const bits of [8, 16, 24, 32, 64]) {
      const types = { u: `u${bits}`, i: `i${bits}`, ule: `u${bits}le`, ile: `int${bits}_le` };
      const { texts } = await makeStep({ decode: { as: 'hex', layout: types } });
      fc.assert(
        fc.property(fc.bigInt(0n, 2n ** BigInt(bits) - 1n), (value) => {
          const big = value.toString(16).padStart(bits / 4, '0');
          const little = Buffer.from(big, 'hex').reverse().toString('hex');
          const signed = BigInt.asIntN(bits, value);
          expect(texts(big + big + little + little)).toEqual([
            `{"u":${value},"i":${signed},"ule":${value},"ile":${signed}}`,
          ]);
        }),
        SEEDED,
      );
    }
  });

  test.each([
    { as: 'hex', layout: { a: 'u12' } },
    { as: 'hex', layout: { b: 'u8', 1: 'u8' } },
    { as: 'hex', layout: { a: { type: 'f32', mask: 1 } } },
    { as: 'bytes', field: '$.a', layout: { a: 'u8' } },
    'cbor',
  ])('%j is refused', (decode) => expect(stepsSchema.safeParse([{ decode }]).success).toBe(false));
});

describe("Sparkplug B, from Eclipse's encoder", async () => {
  const encode = (metrics: object[], more = {}) =>
    sparkplug.get('spBv1.0').encodePayload({ timestamp: 1000, seq: 1, metrics, ...more });
  const make = await stepMaker({ decode: 'sparkplug' });
  const topic = (type: string, device = '') => `spBv1.0/plant/${type}/line${device && `/${device}`}`;
  const bdSeq = (value: number) => ({ name: 'bdSeq', type: 'UInt64', value });
  const speed = { name: 'Motor/Speed', alias: 0, type: 'Int16', value: -5 };
  const byAlias = encode([{ alias: 0, type: 'Int16', value: -7 }]);

  test('births name the aliases until a death', () => {
    const { json } = make();
    const early = { state: 'awaiting_birth', metrics: {}, unresolved: [{ alias: 0, value: -7 }] };
    expect(json(byAlias, topic('DDATA', 'pump'))).toMatchObject(early);
    json(encode([bdSeq(4), { name: 'Load', alias: 0, type: 'Float', value: 0.3 }]), topic('NBIRTH'));
    expect(json(encode([speed]), topic('DBIRTH', 'pump'))).toMatchObject({ metrics: { 'Motor/Speed': -5 } });
    expect(json(byAlias, topic('DDATA', 'pump'))).toEqual({
      ...{ type: 'DDATA', group: 'plant', node: 'line', device: 'pump', state: 'online', timestamp: 1000, seq: 1 },
      metrics: { 'Motor/Speed': -7 },
    });
    expect(json(byAlias, `sites/other/${topic('DDATA', 'pump')}`)).toMatchObject(early);

    expect(json(encode([bdSeq(3)]), topic('NDEATH'))).toBeUndefined();
    expect(json(byAlias, topic('DDATA', 'pump'))).toMatchObject({ state: 'online' });
    expect(json(encode([bdSeq(4)]), topic('NDEATH'))).toMatchObject({ state: 'offline', devices: ['pump'] });
    expect(json(byAlias, topic('DDATA', 'pump'))).toMatchObject(early);
  });

  test("a device's death, and its node's rebirth, end its aliases", () => {
    for (const end of [topic('DDEATH', 'pump'), topic('NBIRTH')]) {
      const { json } = make();
      json(encode([speed]), topic('DBIRTH', 'pump'));
      json(encode([]), end);
      expect(json(byAlias, topic('DDATA', 'pump'))).toMatchObject({ state: 'awaiting_birth' });
    }
  });

  test('data that leaves its type out takes it from the birth', () => {
    const { json } = make();
    // One metric: alias 0, and an int_value of 0xfffffff9.
    const untyped = Buffer.from('1208100050f9ffffff0f', 'hex');
    json(encode([speed]), topic('NBIRTH'));
    expect(json(untyped, topic('NDATA'))).toMatchObject({ metrics: { 'Motor/Speed': -7 } });
  });

  test('each scalar type keeps its value', () => {
    const typed = (type: string, values: fc.Arbitrary<unknown>) => values.map((value) => ({ type, value }));
    const metric = fc.oneof(
      ...[8, 16, 32].map((bits) =>
        typed(`Int${bits}`, fc.integer({ min: -(2 ** (bits - 1)), max: 2 ** (bits - 1) - 1 })),
      ),
      ...[8, 16, 32].map((bits) => typed(`UInt${bits}`, fc.integer({ min: 0, max: 2 ** bits - 1 }))),
      typed('Int64', fc.maxSafeInteger()),
      typed('DateTime', fc.maxSafeNat()),
      typed(
        'Float',
        fc.integer({ min: -99_999, max: 99_999 }).map((count) => count / 100),
      ),
      typed('Double', fc.double({ min: 1e-300, max: 1e15, noNaN: true })),
      typed('Boolean', fc.boolean()),
      typed('String', fc.string({ unit: 'grapheme' })),
      typed('Int32', fc.constant(null)),
    );
    const { json } = make();
    fc.assert(
      fc.property(fc.array(metric), (all) => {
        const metrics = all.map((one, index) => ({ name: `m${index}`, ...one }));
        const expected = Object.fromEntries(metrics.map(({ name, value }) => [name, value]));
        expect(json(encode(metrics), topic('NBIRTH'))).toHaveProperty('metrics', expected);
      }),
      SEEDED,
    );
  });

  test('templates, data sets, bytes, older values and compression', () => {
    const table = { numOfColumns: 2, columns: ['n', 's'], types: ['Int32', 'String'], rows: [[-1, 'a']] };
    const body = encode([
      { name: 'motor', type: 'Template', value: { metrics: [speed] } },
      { name: 'table', type: 'DataSet', value: table },
      { name: '__proto__', type: 'Bytes', value: Buffer.from([1, 2]) },
      { name: 't', type: 'Double', value: 1, timestamp: 1, isHistorical: true },
      { name: 't', type: 'Double', value: 2, timestamp: 2 },
      { name: 't', type: 'Double', value: 3, timestamp: 3 },
    ]);
    const { texts } = make();
    const [plain] = texts(body, topic('NBIRTH'));
    expect(plain).toContain('{"motor":{"Motor/Speed":-5},"table":[{"n":-1,"s":"a"}],"__proto__":"AQI=","t":3}');
    expect(JSON.parse(plain).history).toEqual([1, 2].map((value) => ({ name: 't', timestamp: value, value })));
    expect(texts(encode([], { uuid: 'SPBV1.0_COMPRESSED', body: gzipSync(body) }), topic('NBIRTH'))).toEqual([plain]);
  });

  test('arrays are unpacked', () => {
    const array = (type: number, hex: string) =>
      Buffer.from([
        0x12,
        8 + hex.length / 2,
        0x0a,
        1,
        0x61,
        0x20,
        type,
        0x82,
        1,
        hex.length / 2,
        ...Buffer.from(hex, 'hex'),
      ]);
    const decoded = (type: number, hex: string) => make().json(array(type, hex), topic('NBIRTH'));
    expect(decoded(23, 'd08a3075')).toHaveProperty('metrics.a', [-30_000, 30_000]);
    expect(decoded(32, '03000000a0')).toHaveProperty('metrics.a', [true, false, true]);
    expect(decoded(33, '41420043' + '00')).toHaveProperty('metrics.a', ['AB', 'C']);
  });

  test("a host's state passes, and any other bytes give JSON or a cause", () => {
    const { texts } = make();
    expect(texts('{"online":true}', 'spBv1.0/STATE/scada')).toEqual(['{"online":true}']);
    expect(() => texts(byAlias, 'sensors/a')).toThrow('not a Sparkplug topic');
    fc.assert(
      fc.property(fc.uint8Array(), (bytes) => {
        let result: string;
        try {
          result = JSON.parse(texts(bytes, topic('NDATA'))[0]).type;
        } catch (error) {
          result = String(error);
        }
        expect(result).toMatch(/^NDATA$|not Sparkplug B/);
      }),
      SEEDED,
    );
  });
});
