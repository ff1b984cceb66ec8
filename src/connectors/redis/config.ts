import * as z from 'zod';
import { apiKey, choice, duration, identifier } from '../../core/fields.ts';
import { credentialsUri } from '../credentials-schema.ts';
import { reconnectFields } from '../reconnect-schema.ts';
import type { SenderConfig } from '../spec.ts';
import { tlsSchema } from '../tls-schema.ts';
import { parseRedisAddress } from './address.ts';

const ADDRESS_HINT = 'expected HOST:PORT, such as localhost:6379; the password and database have keys of their own';
const TEN_YEARS_MS = 3650 * 8.64e7;

const address = z.string(ADDRESS_HINT).refine((text) => parseRedisAddress(text) !== undefined, ADDRESS_HINT);
const database = z.int().min(0);
const encode = choice('STRING', 'JSON', 'HEX');

const instance = z.strictObject({
  name: identifier()
    .optional()
    .describe('Names its outbox, which then follows it to a new address. Unset: the address and database.'),
  address: address.describe('This server, as `HOST:PORT`.'),
  database: database.optional().describe("In place of the sender's."),
  username: z.string().optional().describe("In place of the sender's."),
  password: z.string().optional().describe("In place of the sender's."),
  credentials_uri: credentialsUri().describe("In place of the sender's."),
  encode: encode.optional().describe("In place of the sender's."),
  tls: tlsSchema.unwrap().optional().describe("In place of the sender's."),
});

export const senderOptions = z.strictObject({
  address: address.optional().describe('The server, as `HOST:PORT`. `rediss://HOST:PORT` turns on TLS.'),
  instances: z
    .array(instance)
    .min(1)
    .max(16)
    .optional()
    .describe('In place of `address`, several servers. Each gets every message, from an outbox of its own.'),
  database: database.default(0).describe('The database number.'),
  username: z.string().optional().describe('The ACL user, if not the default one.'),
  password: z.string().optional().describe('The password.'),
  credentials_uri: credentialsUri(),
  tls: tlsSchema,
  encode: encode.prefault('STRING').describe('How the payload is written into the member.'),
  key_prefix: z.string().default('mqtt:').describe("A sorted set's key is this and the subject."),
  max_count: z.int().min(1).optional().describe('Keep only this many of the newest messages of each subject.'),
  max_age: duration({ min: 1000, max: TEN_YEARS_MS }).optional().describe('Remove messages older than this.'),
  timeout: duration().prefault('30s').describe('Connect afresh when the server answers nothing for this long.'),
  ...reconnectFields('500ms', '10s'),
  api_key: apiKey().optional().describe('Opens the history query, as the admin key always does.'),
});

export type DeclaredOptions = z.output<typeof senderOptions>;

/** One server's options, once `split` has dealt out the instances. */
export interface RedisOptions extends Omit<DeclaredOptions, 'instances'> {
  address: string;
  /** Its place in `instances`, from 1. */
  instance?: number;
}

export type RedisSenderConfig = SenderConfig<RedisOptions>;
