import * as z from 'zod';
import { byteSize, choice, duration } from '../../core/fields.ts';
import type { Cap } from '../../store/log-cap.ts';
import { needless, refused } from './unused-keys.ts';

const maxBytes = () => byteSize({ min: 1024 });
const onFull = () => choice('refuse', 'drop_oldest');
const ON_FULL =
  '`refuse` never acknowledges a message that did not fit. `drop_oldest` makes room for it. Unset: what is stored stays, and devices stay connected.';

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

export const storesSchema = z.strictObject({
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
          on_full: onFull().optional().describe(ON_FULL),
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
          max_bytes: maxBytes()
            .optional()
            .describe(
              'The cap on the outbox of each sender. Unset: they share a quarter of the disk space that the store has or could take, up to 2 GiB each.',
            ),
          on_full: onFull().optional().describe(ON_FULL),
          retention: needless('a message is deleted once it is sent'),
          stale_claim_duration: needless('nothing claims messages'),
        })
        .prefault({}),
    })
    .prefault({}),
  managed_subscriptions: plainStoreSchema.prefault({}),
  lease: plainStoreSchema.prefault({}),
});

export type Stores = z.output<typeof storesSchema>;

export const outboxSchema = z.strictObject({
  max_bytes: maxBytes().optional().describe('Overrides `stores.outbox.options.max_bytes` for this sender.'),
  on_full: onFull().optional().describe('Overrides `stores.outbox.options.on_full` for this sender.'),
});

export type OutboxOverrides = z.output<typeof outboxSchema>;

export function whenFull(written: Cap['on_full'] | undefined): Pick<Cap, 'on_full' | 'strict'> {
  return { on_full: written ?? 'refuse', strict: written === 'refuse' };
}

/** GoBridge keeps each store in a file of its own, and their folder is the natural place for this one. */
export function storePath({ dlq, outbox, managed_subscriptions }: Stores): string | undefined {
  return [dlq, outbox, managed_subscriptions].find(({ options }) => options.path)?.options.path;
}
