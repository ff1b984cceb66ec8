import { SharedConnection } from './connection.ts';
import type { Connection, ConnectOptions } from './types.ts';

export type * from './types.ts';

/** One connection for any number of subscriptions. It opens with the first of them. */
export function connect(options: ConnectOptions = {}): Connection {
  return new SharedConnection({ ...options, url: options.url ?? new URL(import.meta.url).origin });
}
