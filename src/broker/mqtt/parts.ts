import type { Refusal } from '../../core/refusal.ts';
import type { Output } from '../../protocol/mqtt/output.ts';
import type { BrokerConfig } from '../config.ts';
import type { Exchange } from '../exchange.ts';
import type { Pass } from '../gate.ts';
import type { Handshake } from './handshake.ts';
import type { Intake } from './intake.ts';

/** What the MQTT side needs of the broker. */
export interface BrokerParts {
  readonly exchange: Exchange;
  readonly intake: Intake;
  readonly handshake: Handshake;
  config(): BrokerConfig;
  hurry(): void;
  storeWritable(): boolean;
}

/** A connection, as the client that has logged in on it sees it. */
export interface ClientWire {
  readonly pass: Pass;
  readonly output: Output;
  /** A message may be sent now. */
  readonly writable: boolean;
  readonly closing: boolean;
  /** Offers the packets that had to wait again. */
  retry(): void;
  /** With no refusal, another connection is taking over the session. Resolves once the session is free. */
  close(refusal?: Refusal): Promise<void>;
}
