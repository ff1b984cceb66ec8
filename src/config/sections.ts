import * as z from 'zod';
import { brokerSchema } from '../broker/config.ts';
import { choice, duration, identifier } from '../core/fields.ts';
import { httpSchema } from '../http/config.ts';
import { queuesSchema } from '../queue/config.ts';

const bridgeSchema = z.strictObject({
  id: identifier().default('edgebridge').describe('The name of this gateway.'),
  state_dir: z
    .string()
    .optional()
    .describe('The state folder, relative to this file. Default: the folder of a `stores` path, or else `./state`.'),
  log_level: choice('debug', 'info', 'warn', 'error')
    .prefault('info')
    .describe('The least severe level that is logged.'),
  shutdown_timeout: duration().prefault('30s').describe('The longest that a stop takes.'),
  drain_timeout: duration().prefault('10s').describe('How long a stop or reload waits for messages in flight.'),
  max_mqtt_sessions: z.int().min(0).default(0).describe('The most `mqtt` sessions that this file may hold. 0: no cap.'),
});

const configWatchSchema = z.strictObject({
  mode: choice('notify', 'poll').prefault('notify').describe('`poll` is for file systems that report no changes.'),
  poll_interval: duration({ min: 100 }).prefault('30s').describe('How often the file is compared.'),
  debounce: duration({ min: 0 })
    .prefault('500ms')
    .describe('How long the file must stay unchanged before it is applied.'),
});

/** The sections that every file has, whichever way it writes its routing. */
export const sectionSchemas = {
  bridge: bridgeSchema.prefault({}),
  http: httpSchema.prefault({}),
  broker: brokerSchema.optional().describe('The embedded broker runs if this section is present.'),
  queues: queuesSchema.prefault({}),
  config_watch: configWatchSchema.prefault({}),
};

export type Sections = { [Name in keyof typeof sectionSchemas]: z.output<(typeof sectionSchemas)[Name]> };
