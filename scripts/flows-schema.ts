// `remotes` and `flows` as schemas, for the reference and for editors. The loader reads them form by form.
import * as z from 'zod';
import { DESTINATION_FORMS } from '../src/config/flows/destination-forms.ts';
import { flowFields } from '../src/config/flows/flows.ts';
import { partKeys } from '../src/config/flows/parts.ts';
import { transportField, urlField } from '../src/config/flows/remotes.ts';
import type { FlatKey } from '../src/config/flows/settings.ts';
import { keysBesideFrom, keysBesideTo, keysOnRemote, REMOTE_TRANSPORTS } from '../src/config/flows/transports.ts';

type Keys = ReadonlyMap<string, FlatKey>;

const text = (description: string): z.ZodString => z.string().describe(description);
const oneOrMany = (item: z.ZodType): z.ZodType => z.union([item, z.array(item)]);
const filters = oneOrMany(z.string());
const remote = text('The name of one of `remotes`.');
const address = text('`{subject}`, `{#}`, `{+1}`, `{$.field}` and `{HEADER}` are filled in from the message.');
const transports = Object.keys(REMOTE_TRANSPORTS);

function form(own: z.ZodRawShape, options: Keys = new Map(), replaced?: string): z.ZodType {
  const optional = [...options]
    .filter(([key]) => key !== replaced)
    .map(([key, { schema }]) => [key, z.optional(schema)]);
  return z.strictObject({ ...Object.fromEntries(optional), ...own });
}

const url = urlField.describe('Its scheme picks the transport.');
const remoteForms = transports.map((name) => form({ url, transport: transportField.optional() }, keysOnRemote(name)));

export const remotesSchema = z
  .record(z.string(), z.union([url, ...remoteForms]))
  .nullable()
  .describe('Other brokers and services, by name.');

const source = z.union([
  filters,
  form({ topic: filters }),
  form({ post: text('The path to POST to.') }, partKeys('receiver', 'http'), 'path'),
  form({ queue: text('The queue to consume.') }, partKeys('receiver', 'queue')),
  form({ receiver: text('The id of one of `receivers`.'), topic: filters.optional() }),
  ...transports.map((name) => form({ remote, topic: filters.optional() }, keysBesideFrom(name))),
]);

export const destinationsSchema = oneOrMany(
  z.union([
    ...Object.entries(DESTINATION_FORMS).map(([key, { description, transport, option, viaRemote, several }]) =>
      form(
        {
          [key]: several ? oneOrMany(text(description)) : text(description),
          ...(viaRemote && { via: remote.optional() }),
        },
        keysBesideTo(transport),
        option ?? key,
      ),
    ),
    form({ topic: address }, keysBesideTo('broker')),
    form({ webhook: text('The URL to send each message to.'), id: z.string().optional() }, keysBesideTo('webhook')),
    form({ sender: text('The id of one of `senders`.'), topic: address.optional() }),
    ...transports.map((name) => form({ remote, topic: address.optional() }, keysBesideTo(name))),
  ]),
);

export const flowSchema = (to: z.ZodType): z.ZodType =>
  z.strictObject({
    from: source.meta({ title: 'source' }).describe('Where messages come from; see [Flows](flows.md#from).'),
    except: filters.meta({ title: 'filters' }).optional().describe('Topics that the flow leaves out.'),
    to: to.describe('Where they go; see [Flows](flows.md#to).'),
    ...flowFields.shape,
  });
