import * as z from 'zod';

const missing = z.array(z.string()).describe('Files that its config names, which are neither in it nor on this box.');

const accepted = z.object({
  id: z.string(),
  version: z.string().describe('The release that made the backup.'),
  created_at: z.string(),
  history: z.boolean().describe("Whether it replaces this box's history."),
  missing,
});

const outcome = z.object({
  id: z.string().describe('As in the reply to the upload.'),
  state: z.enum(['restored', 'failed']).describe('A restore that failed has been undone.'),
  created_at: z.string(),
  finished_at: z.string(),
  error: z.string().optional(),
  replaced: z.string().optional().describe('The folder that holds what the restore replaced.'),
  missing,
});

const run = z.string().describe('Differs from one start of the gateway to the next.');

export type RestoreAccepted = z.output<typeof accepted>;
export type RestoreOutcome = z.output<typeof outcome>;

export const restore = { body: 'application/octet-stream', reply: accepted };
export const lastRestore = { reply: z.object({ last: outcome.nullable() }) };
export const restart = { reply: z.object({ run }) };
export const deleteDamaged = { reply: z.object({ deleted: z.int() }) };
