// The bodies of the update API. The image's installer writes `systemState`. Running code imports only the types.
import * as z from 'zod';

const object = z.strictObject;
const text = z.string();
const time = z.iso.datetime();
const log = z.array(text).describe('The last warnings, oldest first.');

const release = object({ version: text, built: time });

const slot = object({ name: z.enum(['a', 'b']), release: release.optional().describe('Absent if it has no system.') });

export const update = object({
  id: text,
  stage: z.enum(['checking', 'installing', 'restarting', 'on_trial', 'confirmed', 'refused', 'failed', 'rolled_back']),
  at: time.describe('When it reached this stage.'),
  release: release.optional().describe('Known once the signature has been checked.'),
  percent: z.int().optional().describe('While it is installing.'),
  cause: text.optional().describe('Why it was refused, failed or was rolled back.'),
  older: z.boolean().optional().describe('It was refused for its age alone, which `allow_older` overrides.'),
  log: log.optional(),
});

export const systemState = object({
  running: slot,
  idle: slot,
  update: update.optional().describe('The one under way, or else the last one.'),
  last_crash: object({ noticed_at: time, cause: text, log }).optional(),
});

export const upload = object({ id: text, bytes: z.int(), received: z.int() });

export const updateState = systemState.extend({ upload: upload.optional() });

export type Release = z.infer<typeof release>;
export type Slot = z.infer<typeof slot>;
export type Update = z.infer<typeof update>;
export type SystemState = z.infer<typeof systemState>;
export type Upload = z.infer<typeof upload>;
export type UpdateState = z.infer<typeof updateState>;
