import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import type { Report, Surroundings, TransportSpec } from '../spec.ts';
import { checkTls, expectsTls } from '../tls.ts';
import { brokerUrls, exposesLogin, PLAINTEXT_LOGIN } from './broker-url.ts';
import {
  type MqttReceiverConfig,
  type MqttSessionConfig,
  type MqttSessionOptions,
  senderOptions,
  sessionOptions,
  topic,
} from './config.ts';
import { identityOf } from './identity.ts';
import { publishProblem } from './topics.ts';

function checkSession(session: MqttSessionConfig, report: Report, config: Surroundings): void {
  const options = session.options.session;
  const refuse = (key: keyof MqttSessionOptions, wrong: unknown, message: string): void => {
    if (wrong) report(['options', 'session', key], message);
  };
  const urls = brokerUrls(options);
  const persistent = session.session_mode !== 'ephemeral';
  const ephemeral = 'set session_mode: ephemeral';

  checkTls(options.tls, session.options.credentials_uri, report, ['options', 'session']);
  refuse('broker_url', urls.length === 0, 'broker_url is required');
  refuse('broker_urls', options.broker_url && options.broker_urls, 'give broker_url or broker_urls, not both');
  refuse(
    'broker_urls',
    persistent && urls.length > 1,
    `a persistent session lives on one broker: keep one, or ${ephemeral}`,
  );
  refuse(
    'client_id_suffix',
    persistent && options.client_id_suffix === 'nonce',
    `a persistent session needs the same client id at each start: use gateway or hostname, or ${ephemeral}`,
  );
  refuse(
    'tls',
    expectsTls(options.tls) && urls.some((url) => !url.secure),
    'the URL scheme decides whether TLS is used: write mqtts:// or wss://',
  );
  refuse(
    options.username === undefined ? 'password' : 'username',
    (options.username || options.password) && !options.allow_plaintext_credentials && urls.some(exposesLogin),
    PLAINTEXT_LOGIN,
  );
  const twin = (config.sessions as MqttSessionConfig[])
    .slice(
      0,
      config.sessions.findIndex(({ id }) => id === session.id),
    )
    .find((other) => other.transport === 'mqtt' && isDeepStrictEqual(identityOf(other), identityOf(session)));
  refuse(
    'client_id',
    twin && options.client_id_suffix !== 'nonce',
    `session "${twin?.id}" has this client id on the same broker, so each would disconnect the other`,
  );

  if (options.protocol_version !== 'v3.1.1') return;
  refuse('no_local', options.no_local, 'MQTT 3.1.1 has no such option');
  refuse(
    'session_expiry_interval',
    options.session_expiry_interval,
    'in MQTT 3.1.1 the broker decides this: remove it',
  );
  refuse(
    'clean_start',
    persistent && options.clean_start,
    `MQTT 3.1.1 keeps nothing after a clean start: remove it, or ${ephemeral}`,
  );
  refuse(
    'password',
    options.password && !options.username && !session.options.credentials_uri,
    'MQTT 3.1.1 needs a username with a password',
  );
}

function checkReceiver(receiver: MqttReceiverConfig, report: Report, config: Surroundings): void {
  const first = config.receivers.find((other) => other.session_id === receiver.session_id);
  if (first && first.id !== receiver.id) {
    report(['session_id'], `receiver "${first.id}" already reads this session: add the topics there, or add a session`);
  }
  if (receiver.topics.length === 0) report(['topics'], 'an mqtt receiver needs at least one topic');
  const seen = new Set<string>();
  for (const [index, { topic: filter }] of receiver.topics.entries()) {
    if (seen.has(filter)) report(['topics', index, 'topic'], 'this filter is listed twice');
    seen.add(filter);
  }
}

export const spec: TransportSpec = {
  session: { options: sessionOptions, check: checkSession },
  receiver: { options: z.strictObject({}), topic, filtersTopics: true, whenFull: 'wait', check: checkReceiver },
  sender: {
    options: senderOptions,
    kind: 'remote',
    checkAddress: (address) => (address === '' ? undefined : publishProblem(address.replace(/\{[^{}]*\}/g, 'x'))),
  },
};
