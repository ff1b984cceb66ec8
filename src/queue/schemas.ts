import * as z from 'zod';

const MAX_PAGE = 1000;

const wholeNumber = z
  .string()
  .regex(/^\d{1,15}$/, 'must be a whole number')
  .transform(Number);

const groupMessage = z.object({
  offset: z.int().describe('Its place in the queue.'),
  id: z.string(),
  subject: z.string(),
  state: z
    .enum(['waiting', 'held', 'retrying', 'behind_key', 'dead_lettering'])
    .describe('`behind_key` waits for an earlier message with its partition key.'),
  received_at: z.string(),
  age_ms: z.number(),
  deliveries: z.int(),
  failures: z.int().describe('At `max_deliveries` it becomes a dead letter.'),
  holder: z.object({ name: z.string(), protocol: z.string(), held_ms: z.int() }).optional(),
  partition_key: z.string().optional(),
  headers: z.record(z.string(), z.string()),
  payload_bytes: z.int(),
  payload: z.string().describe('Base64. A list has only the first 1,024 bytes.'),
});

const groupMessagePage = z.object({
  lag: z.int(),
  end: z.int().describe('The offset that the next message will get.'),
  messages: z.array(groupMessage),
  next: z.int().optional().describe('The `from` of the next page, if there is one.'),
});

export type GroupMessage = z.output<typeof groupMessage>;
export type GroupMessagePage = z.output<typeof groupMessagePage>;

export const listMessages = {
  query: z.strictObject({
    from: wholeNumber.optional().describe('The first offset to list.'),
    limit: wholeNumber
      .refine((limit) => limit >= 1 && limit <= MAX_PAGE, `must be from 1 to ${MAX_PAGE}`)
      .optional()
      .describe('100 unless given.'),
  }),
  reply: groupMessagePage,
};

export const getMessage = { reply: groupMessage };

export const discardMessages = {
  query: z.strictObject({
    before: wholeNumber
      .optional()
      .describe('Only offsets below this. Give the `end` that you saw to spare later ones.'),
  }),
  reply: z.object({ discarded: z.int() }),
};

export const deleteQueue = {
  query: z.object({ end: wholeNumber.optional().describe('The `end` that you saw; 409 if messages have come since.') }),
  reply: discardMessages.reply,
};
