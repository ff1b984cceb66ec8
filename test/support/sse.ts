import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import type { Loose } from './gateway-process.ts';
import { cleanUp } from './scratch.ts';
import { waitFor } from './wait.ts';

export interface StreamEvent {
  id: string | undefined;
  event: string;
  /** The `data` line, as text and parsed. */
  text: string;
  data: Loose;
}

function parseBlock(block: string): StreamEvent | undefined {
  const field = (name: string) => new RegExp(`(?:^|\\n)${name}: ?([^\\n]*)`).exec(block)?.[1];
  const text = field('data');
  return text === undefined
    ? undefined
    : { id: field('id'), event: field('event') ?? 'message', text, data: JSON.parse(text) };
}

/** Opens a stream and collects its events until the test ends. */
export async function openStream(url: string, headers: Record<string, string> = {}) {
  const request = get(url, { headers, agent: false }).on('error', () => {});
  cleanUp(() => request.destroy());
  const [response] = (await once(request, 'response')) as [IncomingMessage];
  const events: StreamEvent[] = [];
  const named = (name: string) => events.filter(({ event }) => event === name);
  const stream = {
    response,
    status: response.statusCode,
    events,
    raw: '',
    closed: false,
    named,
    /** The `data` of each `message` event. */
    messages: () => named('message').map(({ data }) => data),
    async waitForMessages(count: number) {
      await waitFor(() => named('message').length >= count, `${count} messages on ${url}`);
      return stream.messages();
    },
    waitForEvent: (name: string) => waitFor(() => named(name)[0], `a ${name} event on ${url}`),
    close: () => request.destroy(),
  };
  let partial = '';
  response.setEncoding('utf8').on('error', () => {});
  response.on('data', (chunk: string) => {
    stream.raw += chunk;
    const blocks = (partial + chunk).split('\n\n');
    partial = blocks.pop() ?? '';
    for (const event of blocks.map(parseBlock)) if (event) events.push(event);
  });
  response.on('close', () => {
    stream.closed = true;
  });
  return stream;
}
