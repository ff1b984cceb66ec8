import { Duplex } from 'node:stream';
import { type IClientOptions, MqttClient, ReasonCodes } from 'mqtt';
import { ignore } from '../../core/waiting.ts';

/** The library's own requests go one at a time, under an id that no publish uses. */
const REQUEST_IDS = {
  allocate: () => 0xffff,
  getLastAllocated: () => 0xffff,
  register: () => true,
  deallocate: ignore,
  clear: ignore,
};

export function reasonText(code: number): string {
  return (ReasonCodes as Readonly<Record<number, string>>)[code] || `reason code ${code}`;
}

export interface Carrier {
  /** Whole packets. */
  send(bytes: Buffer): void;
  /** Whether the broker has sent anything since the last call, or is not being read. */
  mayBeAlive(): boolean;
  fail(cause: Error): void;
}

/**
 * An MQTT.js client, never reused, that logs in, subscribes and keeps alive. Push it every packet but publishes and
 * their answers, which it handles one a tick and could not leave unacknowledged. Whatever leans on how that library
 * behaves is here.
 */
export function controlClient(options: IClientOptions, carrier: Carrier): { client: MqttClient; inbox: Duplex } {
  const inbox = new Duplex({
    read: ignore,
    // The library corks its stream round each packet.
    writev(chunks, done): void {
      carrier.send(Buffer.concat(chunks.map(({ chunk }) => chunk)));
      done();
    },
  });
  const client = new MqttClient(() => inbox, {
    ...options,
    manualConnect: true,
    reconnectPeriod: 0,
    resubscribe: false,
    reschedulePings: false,
    writeCache: false,
    messageIdProvider: REQUEST_IDS,
    log: ignore,
  });
  client.on('error', (error) => {
    carrier.fail(
      error.message === 'connack timeout' ? new Error('the broker did not answer within connect_timeout') : error,
    );
  });
  client.on('disconnect', ({ reasonCode }) => {
    carrier.fail(
      new Error(`the broker ended the connection: ${reasonCode ? reasonText(reasonCode) : 'no reason given'}`),
    );
  });
  // The answer to a ping queues behind messages, so a broker is dead only if it sends nothing while we are reading.
  const ping = client.sendPing.bind(client);
  client.sendPing = () => {
    carrier.mayBeAlive();
    if (inbox.writable) ping();
  };
  client.onKeepaliveTimeout = () => {
    if (!carrier.mayBeAlive()) return carrier.fail(new Error('the broker did not answer a ping'));
    client.sendPing();
    client.reschedulePing(true);
  };
  return { client, inbox };
}
