// What the endpoints of this folder take.
import * as z from 'zod';

export const logIn = {
  body: z.strictObject({
    secret: z.string().trim().default('').describe('The admin key or a one-time code.'),
    attempt: z
      .string()
      .min(32)
      .max(64)
      .optional()
      .describe(
        'A random text. If the answer is lost, the first-boot code works again with the same one for 10 minutes.',
      ),
  }),
};
export const testPattern = {
  body: z.strictObject({ pattern: z.string().default(''), payload: z.string().default('') }),
};
