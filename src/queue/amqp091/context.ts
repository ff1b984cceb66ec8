import type { Pass } from '../../broker/gate.ts';
import type { Login } from '../../broker/logins/login.ts';
import type { Peer } from '../amqp/peer.ts';
import type { QueueCatalog } from '../catalog.ts';
import type { Fault } from './fault.ts';

/** An open connection, as its channels see it. */
export interface ConnectionContext {
  readonly peer: Peer;
  readonly catalog: QueueCatalog;
  readonly pass: Pass;
  readonly login: Login;
  readonly frameMax: number;
  readonly maxMessageBytes: number;
  /** Counts the bytes of large bodies that have begun to arrive, and throws if there are too many. */
  assembling(change: number): void;
  forget(channel: ChannelContext): void;
}

/** A channel, as its publishing and consuming halves see it. */
export interface ChannelContext {
  readonly id: number;
  readonly connection: ConnectionContext;
  /** The queue that an empty name stands for. */
  readonly lastDeclared: string;
  send(method: number, fields: object): void;
  fail(fault: Fault, method: number): void;
}
