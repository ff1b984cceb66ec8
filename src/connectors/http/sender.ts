import type { Sender } from '../../core/contracts.ts';
import type { Link } from '../../core/link.ts';
import type { Message } from '../../core/message.ts';
import type { Endpoint } from '../../http/endpoint.ts';
import type { StreamSettings } from '../../stream/settings.ts';
import type { Stream } from '../../stream/stream.ts';
import type { Streams } from '../../stream/streams.ts';
import type { Serving } from '../connector.ts';
import { senderPath } from './paths.ts';
import type { SseSenderConfig } from './spec.ts';

interface SenderServices {
  readonly streams: Streams;
  readonly link: Link;
}

/** Hands messages to a stream, which outlives it if a reload only changes the sender's options. */
export class SseSender implements Sender, Serving {
  readonly endpoints: readonly Endpoint[];
  readonly #id: string;
  readonly #settings: StreamSettings;
  readonly #context: SenderServices;
  #stream: Stream | undefined;

  constructor(config: SseSenderConfig, key: string | undefined, context: SenderServices) {
    this.#id = config.id;
    this.#settings = { ...config.options, path: senderPath(config), access: { key, stream: config.id } };
    this.#context = context;
    this.endpoints = [context.streams.endpointFor(config.id, this.#settings)];
  }

  start(): void {
    this.#stream = this.#context.streams.open(this.#id, this.#settings);
    this.#context.link.up();
  }

  send(message: Message): undefined {
    this.#stream?.publish(message);
  }

  remember(message: Message): void {
    this.#stream?.remember(message);
  }

  stop(deadline: AbortSignal): Promise<void> {
    return this.#context.streams.close(this.#id, this.#settings, deadline);
  }
}
