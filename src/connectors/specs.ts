import { spec as amqp10 } from './amqp10/spec.ts';
import { spec as amqp091 } from './amqp091/spec.ts';
import { spec as broker } from './broker/spec.ts';
import { spec as email } from './email/spec.ts';
import { spec as http } from './http/spec.ts';
import { spec as mqtt } from './mqtt/spec.ts';
import { spec as pulsar } from './pulsar/spec.ts';
import { spec as queue } from './queue/spec.ts';
import { spec as redis } from './redis/spec.ts';
import type { TransportSpec } from './spec.ts';
import { spec as sqs } from './sqs/spec.ts';
import { spec as webhook } from './webhook/spec.ts';

/** Every transport, by the name of its folder. */
export const TRANSPORTS: ReadonlyMap<string, TransportSpec> = new Map(
  Object.entries({ broker, mqtt, http, queue, redis, sqs, pulsar, amqp091, amqp10, webhook, email }),
);
