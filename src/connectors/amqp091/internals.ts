import type { Socket } from 'node:net';
import type { ChannelModel } from 'amqplib';

/** amqplib does not offer its socket. If this field moves, every test of the connector fails to connect. */
export function socketOf(model: ChannelModel): Socket {
  return (model.connection as unknown as { stream: Socket }).stream;
}
