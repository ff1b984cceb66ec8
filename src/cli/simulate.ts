import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Command, InvalidArgumentError } from 'commander';
import type { MqttClient } from 'mqtt';
import { findGateway } from '../app/find-gateway.ts';
import type { LocationOptions } from '../app/locations.ts';
import { describeError, OperatorError } from '../core/errors.ts';
import { withLocationOptions } from './admin-client.ts';
import { type BrokerLogin, connectToBroker, parseBrokerFlag } from './mqtt-client.ts';
import { createSensors } from './simulated-sensors.ts';

interface SimulateOptions extends LocationOptions, BrokerLogin {
  broker?: string;
  sensors: number;
  rate?: number;
  count?: number;
}

const DEFAULT_BROKER = '127.0.0.1:1883';
const MAX_SENSORS = 100_000;
const MAX_UNACKNOWLEDGED = 1000;
/** CONNACK codes for a bad login and for no permission, in MQTT 3.1.1. */
const LOGIN_REFUSED = new Set<unknown>([4, 5]);

function positive(text: string): number {
  if (Number(text) > 0 && Number.isFinite(Number(text))) return Number(text);
  throw new InvalidArgumentError('Expected a number above 0.');
}

function wholeUpTo(max: number): (text: string) => number {
  return (text) => {
    if (Number.isInteger(positive(text)) && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`Expected a whole number up to ${max}.`);
  };
}

async function brokerUrl(options: SimulateOptions): Promise<URL> {
  const given = options.broker ?? (await findGateway(options))?.listeners.mqtt ?? DEFAULT_BROKER;
  return parseBrokerFlag('--broker', given);
}

async function connectTo(url: URL, login: BrokerLogin): Promise<MqttClient> {
  try {
    return await connectToBroker(url, login, { clientId: `simulate-${randomBytes(4).toString('hex')}` });
  } catch (error) {
    const advice = LOGIN_REFUSED.has((error as { code?: unknown }).code)
      ? 'make a login with `edgebridge user add NAME`, and give it with --username and --password'
      : 'start a gateway, or name a broker with --broker';
    throw new OperatorError(`cannot publish to ${url.host}: ${describeError(error)}; ${advice}`);
  }
}

/** Resolves with the number that the broker acknowledged. */
async function publish(client: MqttClient, options: SimulateOptions, stop: AbortSignal): Promise<number> {
  const { count = Number.POSITIVE_INFINITY, rate = options.sensors } = options;
  const sensors = createSensors(options.sensors);
  let [sent, acknowledged, due] = [0, 0, performance.now()];
  let wake = (): void => {};
  stop.addEventListener('abort', () => wake());
  const nextAcknowledgement = (): Promise<void> =>
    new Promise((resolve) => {
      wake = resolve;
    });

  while (acknowledged < count && !stop.aborted) {
    const now = performance.now();
    if (sent === count || sent - acknowledged >= MAX_UNACKNOWLEDGED) {
      await nextAcknowledgement();
    } else if (now < due) {
      await sleep(Math.min(due - now, 60_000), undefined, { signal: stop }).catch(() => {});
    } else {
      // After a pause, carry on at the asked rate instead of making up for all of it at once.
      due = Math.max(due, now - 1000) + 1000 / rate;
      const { topic, payload } = (sensors[sent++ % sensors.length] as (typeof sensors)[number])(now / 1000);
      client.publish(topic, payload, { qos: 1 }, () => {
        acknowledged++;
        wake();
      });
    }
  }
  return acknowledged;
}

async function simulate(options: SimulateOptions): Promise<void> {
  const url = await brokerUrl(options);
  const client = await connectTo(url, options);
  client.on('error', () => {});
  client.on('offline', () => console.error(`lost ${url.host}; reconnecting`));
  const stop = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => stop.abort());
  console.log(
    `publishing sensors/# to ${url.host}: ${options.sensors} sensors, ${options.rate ?? options.sensors} a second`,
  );
  const published = await publish(client, options, stop.signal);
  await client.endAsync(stop.signal.aborted);
  console.log(`published ${published} messages`);
}

export function register(program: Command): void {
  withLocationOptions(program.command('simulate'))
    .description('publish believable sensor data, until Ctrl-C')
    .option('--broker <address>', `HOST:PORT or a URL (default: the running gateway's broker, then ${DEFAULT_BROKER})`)
    .option('--username <name>', 'the MQTT login')
    .option('--password <password>', 'its password (default: $EDGEBRIDGE_MQTT_PASSWORD)')
    .option('--sensors <number>', 'how many sensors', wholeUpTo(MAX_SENSORS), 15)
    .option('--rate <number>', 'messages a second in all (default: one from each sensor)', positive)
    .option('--count <number>', 'stop after this many messages', wholeUpTo(Number.MAX_SAFE_INTEGER))
    .action(simulate);
}
