import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fromFrame, toFrame } from '../../src/connectors/pulsar/frames.ts';
import { parseTopic } from '../../src/connectors/pulsar/topic.ts';
import { message } from '../support/connector-parts.ts';

test('a topic name is completed as Pulsar completes it', () => {
  expect(['t', 'a/b/t', 'non-persistent://a/b/t'].map((text) => parseTopic(text)?.name)).toEqual([
    'persistent://public/default/t',
    'persistent://a/b/t',
    'non-persistent://a/b/t',
  ]);
  const bad = [
    '',
    ' ',
    'a/t',
    'a/b/c/t',
    'persistent://t',
    'persistent://a/t',
    'x://a/b/t',
    '../../t',
    'a/b/..',
    'a\nb',
  ];
  expect(bad.filter(parseTopic)).toEqual([]);
});

test('no topic name can leave its place in the URL', () => {
  const pieces = fc.constantFrom('a', '/', '.', '..', '?', '#', '%2e', '\\', '\ud800', ' ', 'persistent://', 'a/b/');
  const property = fc.property(fc.array(pieces, { maxLength: 6 }), (parts) => {
    const topic = parseTopic(parts.join(''));
    if (!topic) return;
    const { pathname } = new URL(`ws://localhost/ws/v2/producer/${topic.path}`);
    expect(decodeURIComponent(pathname)).toBe(`/ws/v2/producer/${topic.name.replace('://', '/')}`);
    expect(pathname.split('/')).toHaveLength(8);
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test('a message keeps its bytes, id, subject and headers through a frame', () => {
  const topic = parseTopic('t');
  const text = fc.string({ unit: 'binary', minLength: 1 });
  const property = fc.property(
    fc.uint8Array(),
    text,
    text,
    fc.dictionary(text, text),
    (bytes, id, subject, headers) => {
      const sent = message(Buffer.from(bytes), { id, subject, headers });
      const back = fromFrame({ ...JSON.parse(toFrame(sent, topic, '1')), messageId: 'm', publishTime: 'p' }, topic);
      expect(back).toMatchObject({ id, subject, payload: sent.payload, headers: { ...headers, topic: topic.name } });
    },
  );
  fc.assert(property, { seed: 1, numRuns: 200 });
});
