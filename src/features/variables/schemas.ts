// What each endpoint of this folder takes and gives. Running code imports only the types.
import * as z from 'zod';

const variable = z.strictObject({
  name: z.string(),
  source: z.enum(['file', 'environment', 'default']).describe('`default`: it is unset, and the config has a default.'),
  used: z.boolean().describe('The running config names it.'),
  value: z.string().optional().describe('Only if the running config uses it, and not as a secret.'),
});

const reply = z.strictObject({
  file: z.string(),
  variables: z.array(variable),
  problems: z.array(z.strictObject({ line: z.int(), message: z.string() })),
});

export const listVariables = { reply };
export const setVariable = { body: z.strictObject({ value: z.string() }), reply };

export type Variable = z.infer<typeof variable>;
export type VariablesReply = z.infer<typeof reply>;
