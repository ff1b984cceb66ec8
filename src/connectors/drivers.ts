import type { Connector } from './connector.ts';

const DRIVERS = {
  redis: () => import('./redis/index.ts'),
  sqs: () => import('./sqs/index.ts'),
  pulsar: () => import('./pulsar/index.ts'),
  amqp091: () => import('./amqp091/index.ts'),
  amqp10: () => import('./amqp10/index.ts'),
  webhook: () => import('./webhook/index.ts'),
  email: () => import('./email/index.ts'),
};

/** For a transport that needs no part of the gateway itself. */
export async function loadDriver(transport: string): Promise<Connector> {
  return (await DRIVERS[transport as keyof typeof DRIVERS]()).connector;
}
