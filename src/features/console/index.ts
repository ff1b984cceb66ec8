import { onCommit } from '../../core/contracts.ts';
import { ignore } from '../../core/waiting.ts';
import type { Feature } from '../feature.ts';
import { serveBoards } from './boards/index.ts';
import type { ConsoleServices } from './context.ts';
import { withEarlierRuns } from './earlier-runs.ts';
import { ConsoleFeed } from './feed.ts';
import { ConsoleLogin } from './login.ts';
import { RecentTopics } from './recent-topics.ts';
import { staticFiles } from './static-files.ts';
import { streamKeyEndpoint } from './stream-keys.ts';
import { topicEndpoints } from './topic-endpoints.ts';

/** The console's server side: its files, logins, boards and the latest value of each topic. */
export function create(services: ConsoleServices): Feature {
  const { bus, streams } = services;
  const topics = new RecentTopics();
  const feed = new ConsoleFeed(streams, topics);
  const login = new ConsoleLogin(services);
  const knownTopics = withEarlierRuns(topics, services);
  const boards = serveBoards(services, feed, knownTopics);

  const unsubscribe = bus.subscribe((message) => feed.take(message));
  return {
    endpoints: [
      ...staticFiles,
      ...login.endpoints,
      streamKeyEndpoint(streams),
      ...topicEndpoints(knownTopics),
      ...boards.endpoints,
    ],
    authenticate: (credentials, access) =>
      login.authenticate(credentials, access) || boards.authenticate(credentials, access),
    greeting: (adminUrl) => `Open the console with this link, which works once:\n${login.link(adminUrl)}`,
    prepare: async () => ({ ...onCommit(ignore), afterCommit: () => login.followAdminKey() }),
    stop: async () => unsubscribe(),
  };
}
