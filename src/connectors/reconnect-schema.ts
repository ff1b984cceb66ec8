import type * as z from 'zod';
import { duration } from '../core/fields.ts';

export interface ReconnectOptions {
  reconnect_delay: number;
  reconnect_max_delay: number;
  reconnect_multiplier?: number;
}

/** The waits between attempts to connect, with a transport's own defaults. */
export function reconnectFields(
  first: string,
  longest: string,
): Record<'reconnect_delay' | 'reconnect_max_delay', z.ZodType<number, string | undefined>> {
  return {
    reconnect_delay: duration()
      .prefault(first)
      .describe('The first wait before connecting again. It grows with each failure.'),
    reconnect_max_delay: duration()
      .prefault(longest)
      .describe('The longest such wait, unless `reconnect_delay` is longer.'),
  };
}
