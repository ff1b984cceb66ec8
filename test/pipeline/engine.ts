import { stringify } from 'yaml';
import { loadConfig } from '../../src/config/load.ts';
import { OutageError } from '../../src/core/errors.ts';
import { Link } from '../../src/core/link.ts';
import { Message } from '../../src/core/message.ts';
import { MessageBus } from '../../src/pipeline/bus.ts';
import { Router } from '../../src/pipeline/router.ts';
import { cleanUp } from '../support/scratch.ts';
import { openStore } from '../support/store.ts';

/** A destination whose answers the test decides. The connectors' own suite covers real ones. */
export class ScriptedSender {
  got = [];
  addresses = [];
  calls = 0;
  /** Throws or returns a promise to fail or delay a send. */
  script = (_message) => undefined;

  constructor(log) {
    this.link = new Link(log);
    this.link.up();
  }

  send(message, address) {
    this.calls++;
    if (this.link.state !== 'up') throw new OutageError('the link is down');
    const take = () => void (this.got.push(message) && this.addresses.push(address));
    const delay = this.script(message);
    return delay ? delay.then(take) : take();
  }

  get subjects() {
    return this.got.map(({ subject }) => subject);
  }
}

const SENDERS = {
  stream: { transport: 'http' },
  uplink: { session_id: 'mqtt' },
  second: { session_id: 'mqtt' },
  'uplink~old': { session_id: 'mqtt' },
};

/** The real engine on a real store, with one route from `in` to the named senders. */
export async function startEngine(senderIds, route = {}, extra = {}, opened = undefined) {
  const context = opened ?? (await openStore());
  const router = new Router({ ...context, bus: new MessageBus() });
  const senders = {};
  const configure = async (ids, changes = route) => {
    const { address = '{subject}', upstream, heirs, ...sections } = extra;
    const file = {
      broker: {},
      sessions: [
        { id: 'mqtt', transport: 'mqtt', options: { session: { broker_url: 'tcp://127.0.0.1:1', client_id: 'c' } } },
      ],
      receivers: [
        {
          id: 'in',
          ...(upstream ? { session_id: 'mqtt' } : { transport: 'broker' }),
          topics: [{ topic: 'in/#', qos: 1 }],
        },
      ],
      senders: ids.map((id) => ({ id, ...SENDERS[id] })),
      bindings: ids.map((id) => ({ id, sender_id: id, address })),
      routes: [
        {
          id: 'route',
          receiver_id: 'in',
          bindings: ids,
          dispatch_mode: 'fan_out',
          ...changes,
          policy: { backoff: { initial_interval: '10ms', max_interval: '20ms' }, ...changes.policy },
        },
      ],
      ...sections,
    };
    const config = await loadConfig(stringify(file), { file: 'bridge.yaml', secrets: 'read' });
    for (const id of ids) senders[id] ??= new ScriptedSender(context.log);
    router.configure(
      { ...config.routing, heirs },
      new Map(ids.map((id) => [id, { part: senders[id], link: senders[id].link }])),
    );
  };
  await configure(senderIds);
  const stop = async () => {
    router.beginStopping();
    await router.stopDraining(AbortSignal.timeout(1000));
    router.close();
  };
  cleanUp(stop);
  return {
    ...context,
    ...senders,
    senders,
    router,
    configure,
    causes: () => [...router.health()],
    stop,
    inlet: router.inlet('in'),
    deliver: (subject, init = {}) =>
      router.inlet('in').deliver(new Message({ subject: String(subject), payload: Buffer.from('{}'), ...init })),
    letters: async () => (await context.deadLetters.list({}, { limit: 1e5, offset: 0 })).entries,
  };
}

export const numbered = (count, from = 0) => Array.from({ length: count }, (_, n) => String(from + n));
