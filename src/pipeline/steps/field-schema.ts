import * as z from 'zod';
import { parsePath } from '../../match/path.ts';

/** A place in the payload. Nothing else can be meant here, so `a.b` is `$.a.b`. */
export function payloadField(): z.ZodType<string, string> {
  return z
    .string()
    .transform((text) => (text.startsWith('$') ? text : `$.${text}`))
    .refine((text) => parsePath(text) !== undefined, 'expected a payload field such as $.a.b, $.a[0] or $["a.b"]');
}
