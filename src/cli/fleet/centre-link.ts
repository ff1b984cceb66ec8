import { readFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import type { IClientOptions, MqttClient } from 'mqtt';
import { describeError, OperatorError } from '../../core/errors.ts';
import { ignore } from '../../core/waiting.ts';
import { Sites } from '../../features/fleet/sites.ts';
import { STATUS_FILTERS } from '../../features/fleet/topics.ts';
import { type BrokerLogin, connectToBroker, parseBrokerFlag } from '../mqtt-client.ts';

/** CONNACK's "unacceptable protocol version" in 3.1.1, and in 5. */
const WRONG_VERSION: readonly unknown[] = [1, 0x84];
const QUIET_MS = 150;
const ANSWERS_WITHIN_MS = 60_000;

export interface CentreOptions extends BrokerLogin {
  broker: string;
  caFile?: string;
  certFile?: string;
  keyFile?: string;
}

async function connect(url: URL, options: CentreOptions): Promise<MqttClient> {
  const [ca, cert, key] = await Promise.all(
    [options.caFile, options.certFile, options.keyFile].map((file) =>
      file === undefined ? undefined : readFile(file),
    ),
  );
  const inVersion = (protocolVersion: IClientOptions['protocolVersion']): Promise<MqttClient> =>
    connectToBroker(url, options, { ca, cert, key, protocolVersion, keepalive: 30 });
  return inVersion(5).catch((error) => (WRONG_VERSION.includes(error.code) ? inVersion(4) : Promise.reject(error)));
}

/** A command's connection to the centre's broker. It reconnects by itself, and `sites` follows what it hears. */
export class CentreLink {
  readonly sites = new Sites();
  /** By site. */
  readonly watchers = new Map<string, () => void>();
  readonly #client: MqttClient;
  #retainedCount = 0;

  /** Resolves once it has every site's status. */
  static async open(options: CentreOptions): Promise<CentreLink> {
    const url = parseBrokerFlag('--broker', options.broker);
    let link: CentreLink | undefined;
    try {
      link = new CentreLink(await connect(url, options));
      await answered(link.#catchUp());
      return link;
    } catch (error) {
      link?.close();
      const advice = /authori[sz]ed|password/i.test(describeError(error))
        ? '; give --username and --password of a login that may use fleet/#'
        : '';
      throw new OperatorError(`cannot read the fleet at ${url.host}: ${describeError(error)}${advice}`);
    }
  }

  private constructor(client: MqttClient) {
    this.#client = client;
    client.on('error', ignore).on('message', (topic, payload, { retain }) => {
      if (retain) this.#retainedCount++;
      this.watchers.get(this.sites.hear(topic, payload) ?? '')?.();
    });
  }

  async retain(topic: string, payload: Buffer): Promise<void> {
    await answered(this.#client.publishAsync(topic, payload, { qos: 1, retain: true })).catch((error: unknown) => {
      throw new OperatorError(`the broker did not take the message for ${topic}: ${describeError(error)}`);
    });
  }

  /** Not retained, since a newer order may be by now. */
  repeat(topic: string, payload: Buffer): void {
    if (this.#client.connected) this.#client.publish(topic, payload, { qos: 0 });
  }

  close(): void {
    this.#client.end(true);
  }

  /** MQTT does not say when the retained messages end. An answer to any request comes behind those sent so far. */
  async #catchUp(): Promise<void> {
    // At QoS 0 a broker's limit on queued messages matters least.
    await this.#client.subscribeAsync(STATUS_FILTERS, { qos: 0 });
    for (let before = -1; before !== this.#retainedCount; ) {
      before = this.#retainedCount;
      await sleep(QUIET_MS);
      await this.#client.unsubscribeAsync('fleet/-/status');
    }
  }
}

function answered<T>(request: Promise<T>): Promise<T> {
  let timer: NodeJS.Timeout;
  const late = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new Error('it has not answered for a minute')), ANSWERS_WITHIN_MS);
  });
  return Promise.race([request, late]).finally(() => clearTimeout(timer));
}
