import type { Gateway } from '../../app/gateway.ts';
import { steadyNow } from '../../core/clock.ts';
import { boardEndpoints } from './board-endpoints.ts';
import { Feed } from './feed.ts';
import { Login } from './login.ts';
import { RecentTopics } from './recent-topics.ts';
import { staticFiles } from './static-files.ts';
import { streamKeyEndpoint } from './stream-keys.ts';
import { topicEndpoints } from './topic-endpoints.ts';

export interface MountedConsole {
  /** A link that logs one browser in, within the hour. */
  loginLink(origin: string): string;
}

/** Call it before the first config is applied. */
export function mountConsole(gateway: Gateway): MountedConsole {
  const topics = new RecentTopics();
  const feed = new Feed(gateway.streams, topics);
  const login = new Login(gateway);
  let retainedAdded = false;

  /** Retained messages from earlier runs are read only once somebody looks. */
  function withRetained(): RecentTopics {
    if (retainedAdded || !gateway.broker) return topics;
    retainedAdded = true;
    for (const message of gateway.broker.retained()) {
      const age = Math.max(Date.now() - message.receivedAt, performance.now());
      topics.restore(message, steadyNow() - age);
    }
    return topics;
  }

  gateway.observe((message) => feed.take(message));
  gateway.mount([
    ...staticFiles,
    ...login.endpoints,
    streamKeyEndpoint(gateway),
    ...topicEndpoints(withRetained),
    ...boardEndpoints(gateway.store.table('console-boards'), feed, withRetained),
  ]);
  return { loginLink: (origin) => login.link(origin) };
}
