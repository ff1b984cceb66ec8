import { randomUUID } from 'node:crypto';
import { type ChannelModel, connect, type Options } from 'amqplib';
import { afterAll, beforeAll } from 'vitest';
import { type Certificates, makeCertificates } from '../../support/certificates.ts';
import { type RabbitMq, startRabbitMq } from '../../support/rabbitmq.ts';
import { cleanUp, scratchDir } from '../../support/scratch.ts';
import { freePort } from '../../support/server-process.ts';

export const MAX_MESSAGE_BYTES = 2_000_000;
export const GUEST = { AMQP_USER: 'guest', AMQP_PASSWORD: 'guest' };
export const QUICK_RECONNECT = { reconnect_delay: '50ms', reconnect_max_delay: '200ms' };

/** One RabbitMQ for a test file, with a listener that demands client certificates, and a client of its own. */
export function useRabbitMq() {
  const rabbit = {
    server: undefined as unknown as RabbitMq,
    client: undefined as unknown as ChannelModel,
    certificates: undefined as unknown as Certificates,
    tlsPort: 0,
    tls: () => ({
      ca_cert_file: rabbit.certificates.ca,
      cert_file: rabbit.certificates.clientCert,
      key_file: rabbit.certificates.clientKey,
    }),
    /** A new durable queue, reached directly. */
    async queue(options: Options.AssertQueue = {}, name: string = randomUUID()) {
      const channel = await rabbit.client.createConfirmChannel();
      cleanUp(() => channel.close().catch(() => {}));
      await channel.assertQueue(name, options);
      return {
        name,
        channel,
        count: async () => (await channel.checkQueue(name)).messageCount,
        take: () => channel.get(name, { noAck: true }),
        async collect() {
          const payloads: Buffer[] = [];
          await channel.consume(name, (delivery) => payloads.push(delivery.content), { noAck: true });
          return () => payloads;
        },
        async publish(payloads: (string | Buffer)[], properties?: Options.Publish) {
          for (const payload of payloads) channel.sendToQueue(name, Buffer.from(payload), properties);
          await channel.waitForConfirms();
        },
      };
    },
  };
  beforeAll(async () => {
    rabbit.certificates = makeCertificates(scratchDir());
    rabbit.tlsPort = await freePort();
    const { ca, serverCert, serverKey } = rabbit.certificates;
    const config = [
      `max_message_size = ${MAX_MESSAGE_BYTES}`,
      `listeners.ssl.1 = 127.0.0.1:${rabbit.tlsPort}`,
      `ssl_options.cacertfile = ${ca}`,
      `ssl_options.certfile = ${serverCert}`,
      `ssl_options.keyfile = ${serverKey}`,
      'ssl_options.verify = verify_peer',
      'ssl_options.fail_if_no_peer_cert = true',
    ];
    rabbit.server = await startRabbitMq({ config });
    rabbit.client = await connect(`amqp://127.0.0.1:${rabbit.server.port}`, { noDelay: true });
    rabbit.client.on('error', () => {});
  });
  afterAll(() => rabbit.server?.stop());
  return rabbit;
}
