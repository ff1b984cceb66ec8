import * as z from 'zod';
import { brokerSchema } from '../../broker/config.ts';
import type { TransportSpec } from '../../connectors/spec.ts';
import { byteSize, choice, duration, identifier, needless, refused } from '../../core/fields.ts';
import { httpSchema } from '../../http/config.ts';
import { queuesSchema } from '../../queue/config.ts';

const NO_CLUSTERS = 'there are no clusters; gateways scale out through a broker';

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
  deployment_mode: z.literal('standalone', `not supported: ${NO_CLUSTERS}`).optional().describe('Only `standalone`.'),
  cluster: refused(NO_CLUSTERS),
  instance_id: needless('there is one instance'),
  per_record_drain_timeout: needless('what an outbox has not sent stays stored'),
  max_drain_timeout: needless('what an outbox has not sent stays stored'),
});

const configWatchSchema = z.strictObject({
  mode: choice('notify', 'poll').prefault('notify').describe('`poll` is for file systems that report no changes.'),
  poll_interval: duration({ min: 100 }).prefault('30s').describe('How often the file is compared.'),
  debounce: duration({ min: 0 })
    .prefault('500ms')
    .describe('How long the file must stay unchanged before it is applied.'),
});

const maxBytes = () => byteSize({ min: 1024 });
const onFull = () => choice('refuse', 'drop_oldest');
const ON_FULL = '`refuse` leaves new messages unacknowledged. `drop_oldest` makes room for them.';

const storeType = z
  .preprocess(
    (type) => (typeof type === 'string' ? type.toLowerCase() : type),
    z.enum(['lmdb', 'sqlite', 'memory'], 'expected lmdb, sqlite or memory; DynamoDB is not supported'),
  )
  .optional()
  .describe('All three mean the one durable LMDB store.');

const storeOptions = {
  path: z
    .string()
    .optional()
    .describe('Its folder is the state folder if nothing else names one. The file itself is not touched.'),
  acknowledge_volatile: needless('every store is durable'),
  acknowledge_single_replica: needless('there are no leases'),
  table_name: refused('DynamoDB is not supported'),
  compaction_grace: refused('DynamoDB is not supported'),
  max_scan_pages: refused('DynamoDB is not supported'),
};

const plainStoreSchema = z.strictObject({ type: storeType, options: z.strictObject(storeOptions).prefault({}) });

const storesSchema = z.strictObject({
  dlq: z
    .strictObject({
      type: storeType,
      auto_redrive_window: duration({ min: 0 })
        .optional()
        .describe('If set, only dead letters younger than this redrive themselves after an outage. `0s`: none do.'),
      options: z
        .strictObject({
          ...storeOptions,
          max_bytes: maxBytes().prefault('256MiB').describe('The cap on the dead letters of each sender and queue.'),
          on_full: onFull().prefault('refuse').describe(ON_FULL),
        })
        .prefault({}),
    })
    .prefault({}),
  outbox: z
    .strictObject({
      type: storeType,
      options: z
        .strictObject({
          ...storeOptions,
          max_bytes: maxBytes().prefault('512MiB').describe('The cap on the outbox of each sender.'),
          on_full: onFull().prefault('refuse').describe(ON_FULL),
          retention: needless('a message is deleted once it is sent'),
          stale_claim_duration: needless('nothing claims messages'),
        })
        .prefault({}),
    })
    .prefault({}),
  managed_subscriptions: plainStoreSchema.prefault({}),
  lease: plainStoreSchema.prefault({}),
});

/** The sections that are one object each. The others are lists linked by id. */
export const sectionSchemas = {
  bridge: bridgeSchema.prefault({}),
  http: httpSchema.prefault({}),
  broker: brokerSchema.optional().describe('The embedded broker runs if this section is present.'),
  queues: queuesSchema.prefault({}),
  stores: storesSchema.prefault({}),
  config_watch: configWatchSchema.prefault({}),
};

export type Sections = { [Name in keyof typeof sectionSchemas]: z.output<(typeof sectionSchemas)[Name]> };

export type PartKind = 'session' | 'receiver' | 'sender';

const outboxSchema = z.strictObject({
  max_bytes: maxBytes().optional().describe('Overrides `stores.outbox.options.max_bytes` for this sender.'),
  on_full: onFull().optional().describe('Overrides `stores.outbox.options.on_full` for this sender.'),
});

export type OutboxOverrides = z.output<typeof outboxSchema>;

const sessionId = identifier().optional().describe('The session whose connection it uses. Implies `transport`.');

/** The keys that every transport shares. */
export const partKeys = {
  session: {
    id: identifier(),
    session_mode: choice('ephemeral', 'persistent', 'exclusive')
      .optional()
      .describe(
        'Whether the broker keeps messages while the gateway is away; `exclusive` is `persistent` here. Default: `persistent` if a receiver uses it.',
      ),
  },
  receiver: { id: identifier(), session_id: sessionId },
  sender: { id: identifier(), session_id: sessionId, outbox: outboxSchema.optional() },
};

/** One entry of `sessions`, `receivers` or `senders`, or undefined if the transport has no such part. */
export function partSchema(kind: PartKind, transport: string, spec: TransportSpec): z.ZodType | undefined {
  const options = spec[kind]?.options;
  const topic = kind === 'receiver' ? spec.receiver?.topic : undefined;
  if (!options) return undefined;
  return z.strictObject({
    ...partKeys[kind],
    transport: choice(transport).optional(),
    ...(topic && { topics: z.array(topic).default([]) }),
    options: options.prefault({}),
  });
}
