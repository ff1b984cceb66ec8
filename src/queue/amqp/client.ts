import type { Socket } from 'node:net';
import type { Pass } from '../../broker/gate.ts';
import type { Intake } from '../../broker/mqtt/intake.ts';
import type { QueueCatalog } from '../catalog.ts';

/** How many messages of the largest size one connection may have half sent, on different channels or links. */
export const MAX_INTERLEAVED = 16;

/** What a front end is given with each socket that the broker's gate has admitted. */
export interface Admission {
  readonly socket: Socket;
  readonly pass: Pass;
  readonly catalog: QueueCatalog;
  readonly intake: Intake;
  readonly maxMessageBytes: number;
}

export interface AmqpConnection {
  /** Confirms what is being stored, tells the client why, and closes. */
  close(reason: string): void;
}

export interface FrontEnd {
  serve(admission: Admission): AmqpConnection;
}

export interface SaslCredentials {
  readonly username?: string | undefined;
  readonly password?: Buffer | undefined;
}

/** SASL PLAIN (RFC 4616): an identity to act as, the user and the password, with a NUL between each two. */
export function readPlainCredentials(response: Buffer): SaslCredentials {
  const first = response.indexOf(0);
  const second = response.indexOf(0, first + 1);
  if (second < 0) throw new Error('the SASL PLAIN response lacks a user or a password');
  return { username: response.toString('utf8', first + 1, second), password: response.subarray(second + 1) };
}
