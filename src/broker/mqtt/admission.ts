import { describeError } from '../../core/errors.ts';
import { Refusal } from '../../core/refusal.ts';
import { malformed } from '../../protocol/mqtt/field-reader.ts';
import { encodeProperties } from '../../protocol/mqtt/properties.ts';
import type { BrokerConfig } from '../config.ts';
import type { Login } from '../logins/login.ts';
import { type ClientSession, sessionBytes } from '../state/session.ts';
import { type Will, willBytes } from '../state/wills.ts';
import { ConnectedClient } from './client.ts';
import type { ConnectRequest, ConnectTerms } from './handshake.ts';
import type { BrokerParts, ClientWire } from './parts.ts';
import { RECEIVE_MAXIMUM } from './publish-handler.ts';
import { joinQueue } from './subscribing.ts';
import { TOPIC_ALIAS_MAXIMUM } from './topic-aliases.ts';

const VERSIONS: Readonly<Record<number, string>> = { 3: '3.1', 4: '3.1.1', 5: '5' };

export function grantedExpiry(askedSeconds: number, { max_session_expiry }: BrokerConfig): number {
  return Math.min(askedSeconds, Math.floor(max_session_expiry / 1000));
}

/** Only MQTT 5 can be told another keepalive, so an older client keeps its own. */
function grantedKeepalive({ version, keepaliveSeconds }: ConnectRequest, { max_keepalive }: BrokerConfig): number {
  if (version < 5 || max_keepalive === undefined) return keepaliveSeconds;
  return Math.min(keepaliveSeconds || Number.POSITIVE_INFINITY, Math.floor(max_keepalive / 1000));
}

/** A will that is malformed is refused now, while there is still someone to tell. */
function willOf({ exchange }: BrokerParts, { clientId, will }: ConnectRequest, login: Login): Will | undefined {
  if (!will) return undefined;
  const { topic, payload, qos = 0, retain = false, properties } = will;
  const { messageExpiryInterval: expirySeconds, willDelayInterval: delaySeconds = 0 } = properties ?? {};
  try {
    if (qos > 2) throw malformed('its QoS is 3');
    if (![expirySeconds ?? 0, delaySeconds].every(Number.isInteger))
      throw malformed('its expiry or delay is not one number');
    exchange.audiences.of(topic);
    const block = encodeProperties(properties);
    const encoded = { payload: Buffer.from(payload).toString('base64'), properties: block.toString('base64') };
    return { client: clientId, user: login.name, topic, ...encoded, qos, retain, expirySeconds, delaySeconds };
  } catch (error) {
    throw new Refusal(error instanceof Refusal ? error.code : 'malformed_packet', `its will: ${describeError(error)}`);
  }
}

/** A user may replace an anonymous session, as a device does on getting its login, but never inherits it. */
function checkOwner(session: ClientSession | undefined, login: Login): void {
  if (session?.user === undefined || session.user === login.name) return;
  throw new Refusal('client_id_taken', `this client id belongs to a session of user ${session.user}`);
}

function mayResume(session: ClientSession, login: Login): boolean {
  return session.user === login.name && !session.holdsForbiddenQueue(login);
}

function openSession(
  broker: BrokerParts,
  request: ConnectRequest,
  login: Login,
  will: Will | undefined,
): ClientSession {
  const { sessions, wills } = broker.exchange;
  const { clientId: id, cleanStart } = request;
  const expirySeconds = grantedExpiry(request.sessionExpirySeconds, broker.config());
  const previous = sessions.get(id);
  const limit = broker.config().max_sessions;
  if (expirySeconds > 0 && !previous?.stored && sessions.storedCount >= limit) {
    throw new Refusal('quota', `there are ${limit} persistent sessions (broker.max_sessions)`);
  }
  broker.exchange.checkSessionMemory((previous ? 0 : sessionBytes(id)) + willBytes(will) - willBytes(wills.get(id)));
  if (previous && (cleanStart || !mayResume(previous, login))) sessions.end(previous);
  if (will) wills.set(will);
  else if (wills.get(id)) wills.withdraw(id);
  return sessions.open(id, login.name, expirySeconds);
}

function rejoinQueues(client: ConnectedClient): void {
  for (const subscription of client.session.subscriptions.values()) {
    try {
      if (subscription.isQueue) joinQueue(client, subscription);
    } catch (error) {
      client.pass.refuse(error);
    }
  }
}

/**
 * Logs a client in and gives it its session, unless its connection closes meanwhile. `admitted` is called in the very
 * step in which it takes the session. Rejects with a Refusal that has been counted and logged.
 */
export async function admit(
  broker: BrokerParts,
  wire: ClientWire,
  request: ConnectRequest,
  admitted: (client: ConnectedClient, terms: ConnectTerms) => void,
): Promise<void> {
  const { pass } = wire;
  const { sessions } = broker.exchange;
  pass.version = VERSIONS[request.version];
  const login = await pass.logIn(request.username, request.password, request.clientId);
  try {
    const will = willOf(broker, request, login);
    let previous: ClientSession | undefined;
    for (;;) {
      if (wire.closing) return;
      previous = sessions.get(request.clientId);
      checkOwner(previous, login);
      if (!previous?.client) break;
      await previous.client.yieldSession();
    }
    const session = openSession(broker, request, login, will);
    const client = new ConnectedClient(broker, wire, login, session, request);
    sessions.attach(session, client);
    admitted(client, {
      sessionPresent: session === previous,
      keepaliveSeconds: grantedKeepalive(request, broker.config()),
      sessionExpirySeconds: session.expirySeconds,
      maximumPacketSize: broker.config().max_packet_size,
      receiveMaximum: RECEIVE_MAXIMUM,
      topicAliasMaximum: TOPIC_ALIAS_MAXIMUM,
    });
    rejoinQueues(client);
    if (will && !login.mayPublish(will.topic))
      pass.refuse(new Refusal('will_ignored', `its will will not be sent, since it may not publish to ${will.topic}`));
  } catch (error) {
    throw pass.refuse(error);
  }
}
