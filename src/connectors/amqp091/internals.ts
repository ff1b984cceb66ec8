import type { Socket } from 'node:net';
import type { Channel, ChannelModel } from 'amqplib';
import { SAMPLE_BYTES } from '../oversized.ts';

/** amqplib does not offer its socket. If this field moves, every test of the connector fails to connect. */
export function socketOf(model: ChannelModel): Socket {
  return (model.connection as unknown as { stream: Socket }).stream;
}

/** As amqplib parses it: a content header has a `size`, and a piece of the body has `content`. */
interface IncomingFrame {
  size?: number;
  content?: Buffer;
  fields?: object;
}

/**
 * amqplib gathers a whole body, however large. This lets it see only the start of one that is over the limit, and
 * returns a function that says whether a message's properties are those of such a one.
 */
export function clipLargeBodies(channel: Channel, limit: number): (properties: object) => boolean {
  const inner = channel as unknown as { accept(frame: IncomingFrame): void };
  const accept = inner.accept.bind(inner);
  const clipped = new WeakSet<object>();
  let toSkip = 0;
  let header: IncomingFrame | undefined;
  inner.accept = (frame) => {
    const { size = 0, content, fields } = frame;
    if (content && toSkip > 0) {
      toSkip -= content.length;
      if (!header) return;
      const sample = content.subarray(0, SAMPLE_BYTES);
      accept({ ...header, size: sample.length });
      header = undefined;
      accept({ ...frame, content: sample });
    } else if (fields && size > limit) {
      [header, toSkip] = [frame, size];
      clipped.add(fields);
    } else accept(frame);
  };
  return (properties) => clipped.has(properties);
}
