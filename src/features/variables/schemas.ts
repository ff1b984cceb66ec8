// What each endpoint of this folder takes and gives. Running code imports only the types.
import * as z from 'zod';

const variable = z.strictObject({
  name: z.string(),
  source: z.enum(['file', 'environment', 'default']).describe('`default`: it is unset, and the config has a default.'),
  used: z.boolean().describe('The running config names it.'),
  value: z.string().optional().describe('Only if the running config uses it, and not as a secret.'),
  version: z.string().describe('Changes with its value in the file, and at a restart. `unset` if the file has none.'),
});

const reply = z.strictObject({
  file: z.string(),
  variables: z.array(variable),
  problems: z.array(z.strictObject({ line: z.int(), message: z.string() })),
});

const seen = z.strictObject({
  version: z.string().optional().describe('The version that the caller saw; 409 if it is another by now.'),
});

export const listVariables = { reply };
export const setVariable = { query: seen, body: z.strictObject({ value: z.string() }), reply };
export const removeVariable = { query: seen, reply };
export const validateVariable = {
  body: z.strictObject({ value: z.string().optional().describe('Absent: the variable is removed.') }),
  reply: z.strictObject({ warnings: z.array(z.string()).describe('How the change would cut off the caller.') }),
};

export type Variable = z.infer<typeof variable>;
export type VariablesReply = z.infer<typeof reply>;
