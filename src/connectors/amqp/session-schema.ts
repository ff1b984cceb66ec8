import * as z from 'zod';
import { duration } from '../../core/fields.ts';
import { reconnectFields } from '../reconnect-schema.ts';
import { tlsSchema } from '../tls-schema.ts';

/** The keys that the sessions of both AMQP versions have. */
export const sessionFields = {
  username: z.string().min(1).optional().describe('The login. It wins over one in the URL.'),
  password: z.string().optional().describe('Its password.'),
  tls: tlsSchema,
  connect_timeout: duration().prefault('30s').describe('How long one attempt to connect may take.'),
  ...reconnectFields('1s', '30s'),
  reconnect_multiplier: z.number().min(1).default(2).describe('How much each wait grows.'),
};

export type SessionFields = z.output<z.ZodObject<typeof sessionFields>>;
