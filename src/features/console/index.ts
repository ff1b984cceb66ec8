import { steadyNow } from '../../core/clock.ts';
import { onCommit } from '../../core/contracts.ts';
import { ignore } from '../../core/waiting.ts';
import type { Feature } from '../feature.ts';
import { boardEndpoints } from './board-endpoints.ts';
import type { ConsoleServices } from './context.ts';
import { Feed } from './feed.ts';
import { Login } from './login.ts';
import { RecentTopics } from './recent-topics.ts';
import { staticFiles } from './static-files.ts';
import { streamKeyEndpoint } from './stream-keys.ts';
import { topicEndpoints } from './topic-endpoints.ts';

/** The console's server side: its files, logins, boards and the latest value of each topic. */
export function create(services: ConsoleServices): Feature {
  const { bus, store, streams } = services;
  const topics = new RecentTopics();
  const feed = new Feed(streams, topics);
  const login = new Login(services);
  let retainedAdded = false;

  /** Retained messages from earlier runs are read only once somebody looks. */
  function withRetained(): RecentTopics {
    const retained = retainedAdded ? undefined : services.retained();
    if (!retained) return topics;
    retainedAdded = true;
    for (const message of retained) {
      const age = Math.max(Date.now() - message.receivedAt, performance.now());
      topics.restore(message, steadyNow() - age);
    }
    return topics;
  }

  const unsubscribe = bus.subscribe((message) => feed.take(message));
  return {
    endpoints: [
      ...staticFiles,
      ...login.endpoints,
      streamKeyEndpoint(streams),
      ...topicEndpoints(withRetained),
      ...boardEndpoints(store.table('console-boards'), feed, withRetained),
    ],
    authenticate: login.authenticate,
    greeting: (adminUrl) => `Open the console with this link, which works once:\n${login.link(adminUrl)}`,
    prepare: async () => onCommit(ignore),
    stop: async () => unsubscribe(),
  };
}
