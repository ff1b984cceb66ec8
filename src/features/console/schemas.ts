// What the endpoints of this folder take.
import * as z from 'zod';

export const logIn = {
  body: z.strictObject({ secret: z.string().trim().default('').describe('The admin key or a one-time code.') }),
};
export const testPattern = {
  body: z.strictObject({ pattern: z.string().default(''), payload: z.string().default('') }),
};
