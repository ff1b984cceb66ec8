import fc from 'fast-check';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Message, type MessageInit } from '../../src/core/message.ts';
import type { AlertChange } from '../../src/features/alert-access.ts';
import { Digests } from '../../src/features/alerts/digests.ts';
import { Engine } from '../../src/features/alerts/engine.ts';
import { changeIn, messageOf, topicOf } from '../../src/features/alerts/messages.ts';
import { type AlertConfig, spec } from '../../src/features/alerts/spec.ts';
import { MAX_TRACKS } from '../../src/features/alerts/subjects.ts';
import { TrackStore } from '../../src/features/alerts/track-store.ts';
import { readFields, readOneValue, readValues } from '../../src/match/readings.ts';

const MINUTE = 60_000;

beforeEach(() => void vi.useFakeTimers({ now: 1.8e12 }));
afterEach(() => void vi.useRealTimers());

function memoryTable() {
  const rows = new Map<string, string>();
  const table = {
    rows,
    writes: 0,
    *values() {
      for (const row of rows.values()) yield JSON.parse(row);
    },
    async put(key: string, row: unknown) {
      table.writes++;
      rows.set(key, JSON.stringify(row));
    },
    remove: async (key: string) => void rows.delete(key),
  };
  return table;
}

function site(...written: object[]) {
  const table = memoryTable();
  const told: (AlertChange & { at: number })[] = [];
  const removed: string[] = [];
  const parse = (alerts: object[]) =>
    spec.schema.parse(alerts.map((alert) => ({ id: 'a', topic: 's/+', ...alert }))) as AlertConfig[];
  const start = () => {
    const engine = new Engine({
      store: new TrackStore(table),
      tell: (change) => told.push({ ...change, at: performance.now() }),
      listening: () => true,
      removed: (_alert, subject) => removed.push(subject),
    });
    engine.configure(parse(written));
    return engine;
  };
  const self = {
    engine: start(),
    table,
    told,
    removed,
    states: () => told.splice(0).map(({ subject, state }) => `${subject} ${state}`),
    send: (payload: unknown, init: Partial<MessageInit> = {}) =>
      self.engine.take(new Message({ subject: 's/1', payload: Buffer.from(String(payload)), ...init })),
    wait: (ms: number) => vi.advanceTimersByTime(ms),
    reload: (...alerts: object[]) => self.engine.configure(parse(alerts)),
    /** As a power cut does, it leaves only what was stored. */
    restart() {
      self.engine.stop();
      self.engine = start();
    },
  };
  return self;
}

test('a threshold waits, fires once, reminds, and clears at its own level', () => {
  const { send, wait, told } = site({ field: 'celsius', above: 8, clear_at: 7, for: '10m', repeat: '1h' });
  const began = Date.now();
  send('{"celsius":9}');
  wait(9 * MINUTE);
  send('{"celsius":9.5,"humidity":nan}');
  expect(told).toEqual([]);
  wait(62 * MINUTE);
  for (const payload of ['{"celsius":7.5}', '{"celsius":nan}', '{"celsius":null}', '{"celsius":"n/a"}', '{}', 'x'])
    send(payload);
  expect(told).toHaveLength(2);
  send('{"celsius":"7"}');
  expect(told).toMatchObject([
    {
      alert: 'a',
      subject: 's/1',
      state: 'firing',
      value: 9.5,
      since: began,
      message: 'a: s/1 celsius is 9.5, above 8',
    },
    { state: 'firing', reminder: true, since: began },
    { state: 'resolved', value: 7, since: Date.now(), message: 'Resolved: a: s/1 celsius is 7' },
  ]);
});

test.each([
  [{ equals: 'OPEN' }, 'open', 'nan', 'CLOSED'],
  [{ equals: false, field: '$.online' }, '{"online":false}', '{"version":1}', '{"online":true}'],
  [{ equals: '1' }, '1.0', 'null', '0'],
  [{ below: 0 }, '-0.1', 'true', '0'],
  [{ match: { field: '$.t', operator: 'gt', value: 8 } }, '{"t":9,"h":nan}', '{"t":nan}', '{"t":1}'],
  [{ match: { field: '$.s', operator: 'eq', value: 'fault' } }, '{"s":"fault"}', '{"t":1}', '{"s":"ok"}'],
])('%j fires on %s, holds on %s and resolves on %s', (alert, bad, none, good) => {
  const { send, states } = site(alert);
  for (const payload of [good, bad, none, bad, none]) send(payload);
  expect(states()).toEqual(['s/1 firing']);
  send(good);
  expect(states()).toEqual(['s/1 resolved']);
});

test('a message is filled once, so braces in a value stay text', () => {
  const { send, told } = site({ field: 't', above: 8, message: '{$.room} ({+1}) is at {value}' });
  send('{"t":9,"room":"{subject}"}');
  send('{"t":2}');
  expect(told.map(({ message }) => message)).toEqual([
    '{subject} (1) is at 9',
    'Resolved: {subject} (1) is at 9 (now 2)',
  ]);
});

test('a step of the wall clock fires nothing', () => {
  const { send, wait, states } = site({ above: 8, for: '10m' }, { id: 'b', silent_for: '10m' });
  send(9);
  vi.setSystemTime(Date.now() + 1e10);
  wait(9 * MINUTE);
  expect(states()).toEqual([]);
  vi.setSystemTime(0);
  wait(MINUTE + 5);
  expect(states()).toHaveLength(2);
});

test("a backlog is judged by its own times, and a step of its sender's clock fires nothing", () => {
  const { send, wait, told, states } = site({ above: 8, for: '10m' });
  const cut = Date.now() - 100 * MINUTE;
  const drain = (readings: Record<number, number>) => {
    for (const [minute, value] of Object.entries(readings)) send(value, { receivedAt: cut + Number(minute) * MINUTE });
  };
  drain({ 0: 9, 9: 5, 20: 12, 45: 5, 90: 9, 99: 9 });
  expect(told.splice(0)).toMatchObject([
    { state: 'firing', value: 12, since: cut + 20 * MINUTE },
    { state: 'resolved', value: 5, since: cut + 45 * MINUTE },
  ]);
  wait(MINUTE + 5);
  expect(told.splice(0)).toMatchObject([{ state: 'firing', since: cut + 90 * MINUTE }]);

  send(9, { subject: 's/2', receivedAt: 1000 });
  send(9, { subject: 's/2', receivedAt: Date.now() });
  wait(9 * MINUTE);
  expect(states()).toEqual([]);
});

test('what a broker retains is no reading, unless it has changed meanwhile', () => {
  const { send, wait, states, restart } = site({ above: 8 }, { id: 'b', silent_for: '1m' });
  const replay = { retained: true, ageUnknown: true };
  send(9, replay);
  wait(50_000);
  send(9, { retained: true, receivedAt: Date.now() - 10 * MINUTE });
  expect(states()).toEqual([]);
  wait(11_000);
  expect(states()).toEqual(['s/1 firing']);
  send(9, { retained: true });
  expect(states()).toEqual(['s/1 firing', 's/1 resolved']);
  restart();
  send(9, replay);
  expect(states()).toEqual([]);
  send(2, replay);
  expect(states()).toEqual(['s/1 resolved']);
});

test('silence: a named sensor that never spoke, one that only fails, and none without the field', () => {
  const { send, wait, states } = site({ field: 't', silent_for: '1m' }, { id: 'b', topic: 'x', silent_for: '1m' });
  send('{"door":1}', { subject: 's/door' });
  for (let turn = 0; turn < 7; turn++) {
    send('{"t":nan}');
    wait(10_000);
  }
  expect(states().sort()).toEqual(['s/1 firing', 'x firing']);
});

test('with no field, any payload is a sign of life unless all of it has failed', () => {
  const { send, wait, states } = site({ silent_for: '1m' });
  for (const payload of ['{"t":1,"h":2}', '{"t":nan,"h":2}', '1', '\x01\x02', '{}', '{"t":1,"h":2}']) {
    send(payload);
    wait(50_000);
  }
  expect(states()).toEqual([]);
  for (const payload of ['{"t":nan,"h":null}', 'nan', 'nan', '{"t":nan}']) send(payload);
  wait(11_000);
  expect(states()).toEqual(['s/1 firing']);
});

test('reading one value of a known layout gives what reading them all does', () => {
  const scalar = fc.oneof(fc.integer(), fc.double({ noNaN: true }), fc.string(), fc.constantFrom(true, null, 'ON'));
  const inner = fc.oneof(scalar, fc.array(scalar, { maxLength: 2 }));
  const payload = fc
    .dictionary(fc.constantFrom('a', 'b', 'c'), inner)
    .map((value) => Buffer.from(JSON.stringify(value)));
  let quick = 0;
  const property = fc.property(payload, payload, (first, second) => {
    const layout = readValues(first, []);
    for (const [slot, field] of layout.fields.entries()) {
      const values = [];
      expect(readOneValue(first, values, layout, slot)).toBe(true);
      expect(readOneValue(first.subarray(0, -1), values, layout, slot)).toBe(false);
      if (!readOneValue(second, values, layout, slot)) continue;
      quick++;
      expect(values[slot]).toBe(readFields(second).get(field));
    }
  });
  fc.assert(property, { seed: 19, numRuns: 1000 });
  expect(quick).toBeGreaterThan(20);
});

test('daily restarts do not hide a long silence, and a forgotten sensor stays forgotten', () => {
  const box = site({ silent_for: '25h' });
  box.send(1);
  for (let day = 0; day < 2; day++) {
    box.restart();
    box.wait(24 * 60 * MINUTE);
  }
  expect(box.states()).toEqual(['s/1 firing']);
  for (const track of box.engine.episodes.firing) box.engine.forget(track);
  box.restart();
  box.send(1, { retained: true, ageUnknown: true });
  box.wait(72 * 60 * MINUTE);
  expect(box.states()).toEqual(['s/1 resolved']);
});

test('silent_for: auto follows the interval, also after a restart, and steady readings write nothing', () => {
  const box = site({ silent_for: 'auto' });
  for (let turn = 0; turn < 100; turn++) {
    box.send(20 + turn);
    box.wait(10_000);
  }
  expect(box.table.writes).toBe(2);
  box.restart();
  box.wait(29_000);
  expect(box.states()).toEqual([]);
  box.wait(2000);
  expect(box.states()).toEqual(['s/1 firing']);
});

test('a reload keeps what is firing, judges it by a new limit, and drops what is no longer watched', () => {
  const { send, states, reload, removed, table } = site({ above: 8 });
  send(9);
  send(20, { subject: 's/2' });
  states();
  reload({ above: 10 });
  expect(states()).toEqual(['s/1 resolved']);
  reload({ above: 10, topic: 's/1' });
  expect([states(), removed, table.rows.size]).toEqual([[], ['s/2'], 0]);
});

test('it agrees with a model that looks at every second, through reloads and power cuts', () => {
  const step = fc.record({
    event: fc.constantFrom('reading', 'reading', 'reading', 'reading', 'reload', 'restart'),
    sensor: fc.constantFrom('s/1', 's/2'),
    value: fc.constantFrom(5, 7, 7.5, 8, 9, 9, 9, Number.NaN),
    seconds: fc.integer({ min: 0, max: 6 }),
  });
  const property = fc.property(fc.nat(4), fc.array(step, { maxLength: 60, size: 'max' }), (lasting, steps) => {
    const alerts = [
      { id: 'warm', above: 8, clear_at: 7, for: `${lasting * 1000 - (lasting && 500)}ms` },
      { id: 'quiet', silent_for: '4500ms' },
    ];
    const box = site(...alerts);
    const model = new Map<string, { warmFor?: number | undefined; warm: boolean; quietFor: number; quiet: boolean }>();
    const expected: string[] = [];
    const settle = () => {
      for (const [subject, one] of model) {
        if (!one.warm && (one.warmFor ?? -1) >= lasting) one.warm = !!expected.push(`warm ${subject} firing`);
        if (!one.quiet && one.quietFor >= 5) one.quiet = !!expected.push(`quiet ${subject} firing`);
      }
      const told = box.told.splice(0).map(({ alert, subject, state }) => `${alert} ${subject} ${state}`);
      expect(told.sort()).toEqual(expected.splice(0).sort());
    };
    for (const { event, sensor, value, seconds } of steps) {
      if (event === 'reload') box.reload(...alerts);
      if (event === 'restart') {
        box.restart();
        for (const one of model.values()) one.quietFor = 0;
      }
      if (event === 'reading') {
        box.send(value, { subject: sensor });
        const one = model.get(sensor) ?? { warm: false, quietFor: 0, quiet: false };
        model.set(sensor, one);
        if (!Number.isNaN(value)) {
          if (one.quiet) expected.push(`quiet ${sensor} resolved`);
          if (one.warm && value <= 7) one.warm = !expected.push(`warm ${sensor} resolved`);
          Object.assign(one, { quiet: false, quietFor: 0, warmFor: value > 8 ? (one.warmFor ?? 0) : undefined });
        }
      }
      settle();
      for (let second = 0; second < seconds; second++) {
        box.wait(1000);
        for (const one of model.values()) {
          one.quietFor++;
          if (one.warmFor !== undefined) one.warmFor++;
        }
        settle();
      }
    }
    box.engine.stop();
  });
  fc.assert(property, { seed: 19, numRuns: 80 });
});

test('people get a few changes one by one, and a rush as digests that lose none, also across a restart', () => {
  const rows = new Map();
  const table = {
    values: () => rows.values(),
    put: async (key: string, row: unknown) => rows.set(key, row),
    remove: async (key: string) => rows.delete(key),
  };
  const sent: (AlertChange & { changes?: AlertChange[] })[] = [];
  const start = () =>
    new Digests({
      store: { table: () => table as never },
      audienceOf: () => ({ routeId: 'r', bindingIds: ['b'] }),
      send: (_audience, message) => sent.push(changeIn(message)),
    });
  let digests = start();
  const subjects = Array.from({ length: 200 }, (_, index) => `s/${index}`);
  for (const subject of subjects) {
    digests.add(messageOf({ alert: 'a', subject, state: 'firing', value: 1, since: 1, message: `${subject} is off` }));
    vi.advanceTimersByTime(300);
  }
  digests.pause();
  digests = start();
  digests.resume();
  vi.advanceTimersByTime(MINUTE);
  expect(sent.map(({ changes }) => changes !== undefined)).toEqual([...Array(6).fill(false), true, true, true, true]);
  expect(sent.flatMap((one) => one.changes ?? one).map(({ subject }) => subject)).toEqual(subjects);
  expect(sent.at(-1)?.message).toMatch(/^a: \d+ firing\n(s\/\d+ is off\n){20}and \d+ more$/);
  expect(rows.size).toBe(0);
});

test('forgetting a sensor makes room at the limit, and ends the refusal', () => {
  const { engine, send, wait } = site({ silent_for: '1h' });
  for (let n = 0; n < MAX_TRACKS; n++) engine.subjects.of(`s/${n}`).heardAt = 0;
  send(1, { subject: 's/new' });
  wait(MINUTE);
  expect(engine.subjects.refused).toBe('s/new');
  engine.forget(engine.subjects.of('s/1'));
  wait(MINUTE);
  expect([engine.subjects.refused, engine.subjects.of('s/new')?.subject]).toEqual([undefined, 's/new']);
});

test('a subject that is no topic still gets one', () => {
  expect(topicOf({ alert: 'a', subject: 'x/#\n' })).toBe('$alerts/a/x%2F%23%0A');
});
