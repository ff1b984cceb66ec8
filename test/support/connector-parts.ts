import pino from 'pino';
import type { Connector } from '../../src/connectors/connector.ts';
import type { TransportSpec } from '../../src/connectors/spec.ts';
import { Link } from '../../src/core/link.ts';
import { Message, type MessageInit } from '../../src/core/message.ts';
import { Metrics } from '../../src/core/metrics.ts';
import { type Deferred, deferred } from '../../src/core/waiting.ts';
import type { Loose } from './gateway-process.ts';
import { cleanUp } from './scratch.ts';
import { waitFor } from './wait.ts';

export function message(payload: string | Buffer, init: Partial<MessageInit> = {}) {
  return new Message({ subject: 'sensors/room-1', payload: Buffer.from(payload), ...init });
}

/** Stands in for the routes. With `holding` set, each delivery waits in `held` until the test settles it. */
export class TestInlet {
  readonly messages: Message[] = [];
  readonly held: Deferred[] = [];
  readonly rejected: { code: string; bytes: number }[] = [];
  holding = false;
  window = 100;
  /** While this is set, the routes have no room. */
  full: Deferred | undefined;

  deliver(delivered: Message) {
    this.messages.push(delivered);
    if (!this.holding) return undefined;
    this.held.push(deferred());
    return this.held.at(-1)?.promise;
  }

  reject(rejected: Message, code: string) {
    this.rejected.push({ code, bytes: rejected.payload.length });
  }

  unblocked() {}

  hurry() {}

  room() {
    return this.full?.promise;
  }

  payloads() {
    return this.messages.map(({ payload }) => payload.toString());
  }

  waitForMessages(count: number) {
    return waitFor(() => this.messages.length >= count && this.messages, `${count} messages`) as Promise<Message[]>;
  }
}

export interface PartOptions {
  session?: Loose;
  receiver?: Loose;
  topics?: Loose[];
  sender?: Loose;
  holding?: boolean;
  configDir?: string;
}

/** Runs a connector's parts in this process, so that a test decides when and how each delivery ends. */
export async function startParts(spec: TransportSpec, connector: Connector, options: PartOptions) {
  const log = pino({ level: 'silent' });
  const links = { session: new Link(log), receiver: new Link(log), sender: new Link(log) };
  const common = { log, metrics: new Metrics(), configDir: options.configDir ?? '.' };
  const create = (kind: keyof typeof links, factory: unknown, session?: unknown): Loose | undefined => {
    if (!options[kind]) return undefined;
    const topics = (options.topics ?? []).map((topic) => spec.receiver?.topic?.parse(topic));
    const config = { id: kind, options: spec[kind]?.options.parse(options[kind]), topics };
    return (factory as (...args: unknown[]) => Loose)(config, { ...common, link: links[kind], session });
  };
  const session = await create('session', connector.createSession);
  const receiver = await create('receiver', connector.createReceiver, session);
  const sender = await create('sender', connector.createSender, session);
  const inlet = Object.assign(new TestInlet(), { holding: options.holding ?? false });
  receiver?.start(inlet);
  sender?.start();
  session?.start();

  let stopping: Promise<void> | undefined;
  const stop = (deadline = AbortSignal.timeout(20_000)) => {
    stopping ??= Promise.all([receiver?.stop(deadline), sender?.stop(deadline)]).then(() => session?.stop(deadline));
    return stopping;
  };
  cleanUp(() => stop(AbortSignal.timeout(200)));
  const used = (['receiver', 'sender'] as const).filter((kind) => options[kind]).map((kind) => links[kind]);
  const parts = {
    inlet,
    links,
    stop,
    send: async (sent: Message, address = '') => sender?.send(sent, address, 'route'),
    async up() {
      await waitFor(() => {
        const down = used.find(({ state }) => state !== 'up');
        if (down) throw new Error(down.cause);
        return true;
      }, 'the links to come up');
      return parts;
    },
    downWith: (cause: RegExp) =>
      waitFor(() => {
        const causes = used.map((link) => link.cause ?? '');
        if (!causes.every((text) => cause.test(text))) throw new Error(causes.join('; '));
        return true;
      }, `a link that is down with ${cause}`),
  };
  return parts;
}
