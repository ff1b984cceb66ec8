import { setImmediate as nextTurn } from 'node:timers/promises';
import type { ConnectPacket } from 'aedes';
import { describeError } from '../../core/errors.ts';
import { Refusal } from '../../core/refusal.ts';
import { encodeProperties, malformed } from '../../protocol/mqtt/properties.ts';
import type { Login } from '../logins/login.ts';
import { type Session, sessionBytes } from '../state/session.ts';
import { type Will, willBytes } from '../state/wills.ts';
import { hideWillAndKeepalive } from './aedes-internals.ts';
import { type BrokerParts, Client } from './client.ts';
import type { ClientConnection } from './connection.ts';
import { joinQueue } from './subscribing.ts';

const VERSIONS: Readonly<Record<number, string>> = { 3: '3.1', 4: '3.1.1', 5: '5' };

/** A will that could never be published is refused now, while there is still someone to tell. */
function willOf(
  { exchange }: BrokerParts,
  client: string,
  login: Login,
  asked: NonNullable<ConnectPacket['will']>,
): Will {
  const { topic, payload, qos = 0, retain = false, properties } = asked;
  const { messageExpiryInterval: expirySeconds, willDelayInterval: delaySeconds = 0 } = properties ?? {};
  try {
    if (qos > 2) throw malformed('its QoS is 3');
    if (![expirySeconds ?? 0, delaySeconds].every(Number.isInteger))
      throw malformed('its expiry or delay is not one number');
    exchange.audiences.of(topic);
    const block = encodeProperties(properties);
    const encoded = { payload: Buffer.from(payload).toString('base64'), properties: block.toString('base64') };
    return { client, user: login.name, topic, ...encoded, qos, retain, expirySeconds, delaySeconds };
  } catch (error) {
    throw new Refusal(error instanceof Refusal ? error.code : 'malformed_packet', `its will: ${describeError(error)}`);
  }
}

/** A user may replace an anonymous session, as a device does on getting its login, but never inherits it. */
function checkOwner(session: Session | undefined, login: Login): void {
  if (session?.user === undefined || session.user === login.name) return;
  throw new Refusal('client_id_taken', `this client id belongs to a session of user ${session.user}`);
}

function mayResume(session: Session, login: Login): boolean {
  return session.user === login.name && !session.holdsForbiddenQueue(login);
}

function openSession(
  broker: BrokerParts,
  wire: ClientConnection,
  login: Login,
  connect: ConnectPacket,
  will: Will | undefined,
): void {
  const { sessions, wills } = broker.exchange;
  const { id, sessionExpiryInterval } = wire.aedesClient;
  const expirySeconds = Math.max(0, Number(sessionExpiryInterval) || 0);
  const previous = sessions.get(id);
  const limit = broker.config().max_sessions;
  if (expirySeconds > 0 && !previous?.stored && sessions.storedCount >= limit) {
    throw new Refusal('quota', `there are ${limit} persistent sessions (broker.max_sessions)`);
  }
  broker.exchange.checkSessionMemory((previous ? 0 : sessionBytes(id)) + willBytes(will) - willBytes(wills.get(id)));
  if (previous && (connect.clean || !mayResume(previous, login))) sessions.end(previous);
  const session = sessions.open(id, login.name, expirySeconds);
  const client = new Client(broker, wire, login, session, connect);
  sessions.attach(session, client);
  if (will) wills.set(will);
  else if (wills.get(id)) wills.withdraw(id);
  // MQTT 3.1 has no such flag.
  wire.adopt(client, session === previous && client.version > 3, connect.keepalive ?? 0);
  for (const subscription of session.subscriptions.values()) {
    try {
      if (subscription.isQueue) joinQueue(client, subscription);
    } catch (error) {
      wire.pass.refuse(error);
    }
  }
}

/** Logs a client in and gives it its session. Rejects with a Refusal that has been counted and logged. */
export async function admit(broker: BrokerParts, wire: ClientConnection, connect: ConnectPacket): Promise<void> {
  const { pass, aedesClient } = wire;
  pass.version = VERSIONS[aedesClient.version];
  const login = await pass.logIn(connect.username, connect.password, aedesClient.id);
  try {
    const will = connect.will && willOf(broker, aedesClient.id, login, connect.will);
    if (will && !login.mayPublish(will.topic))
      pass.refuse(new Refusal('will_ignored', `its will will not be sent, since it may not publish to ${will.topic}`));
    for (;;) {
      // Aedes takes several steps to register a client or to let one go. They end within a turn of the event loop.
      await nextTurn();
      if (wire.closing) return;
      const session = broker.exchange.sessions.get(aedesClient.id);
      checkOwner(session, login);
      if (!session?.client) break;
      await session.client.yieldSession();
    }
    openSession(broker, wire, login, connect, will);
    hideWillAndKeepalive(aedesClient, connect);
  } catch (error) {
    throw pass.refuse(error);
  }
}
