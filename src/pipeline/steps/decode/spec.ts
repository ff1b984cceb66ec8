import * as z from 'zod';
import { checked, choice } from '../../../core/fields.ts';
import { payloadField } from '../field-schema.ts';
import type { StepSpec } from '../step.ts';
import type { LayoutField } from './layout.ts';
import { numberType } from './numbers.ts';

const MAX_FIELDS = 1000;

const type = checked((name) =>
  numberType(name)
    ? undefined
    : 'expected u8, i8, u16, i16, u24, i24, u32, i32, u64, i64, f32 or f64, then le if it is little-endian',
).describe('Such as `u8`, `i16` or `f32`. Big-endian, unless it ends in `le`.');

const layoutField = z
  .strictObject({
    type,
    at: z.int().min(0).optional().describe('Its first byte, from 0. Default: the one after the field before it.'),
    mask: z.int().min(1).max(0xffff_ffff).optional().describe('Take only these bits, shifted down.'),
    scale: z.number().optional().describe('Multiply by this.'),
    add: z.number().optional().describe('Then add this.'),
  })
  .superRefine(({ type: name, mask }, context) => {
    const { float, bytes = 1 } = numberType(name) ?? {};
    if (mask && (float || bytes > 4 || mask >= 256 ** bytes))
      context.addIssue({ code: 'custom', path: ['mask'], message: 'it must fit an integer type of up to 32 bits' });
  });

const layout = z
  .record(z.string(), z.union([type.transform((name) => ({ type: name })), layoutField]))
  .transform((fields) => Object.entries(fields).map(([name, field]): LayoutField => ({ name, ...field })))
  .refine((fields) => fields.length > 0 && fields.length <= MAX_FIELDS, `a layout has 1 to ${MAX_FIELDS} fields`)
  // JavaScript sorts such keys first, and the order is the layout.
  .refine((fields) => fields.every(({ name }) => !/^\d+$/.test(name)), 'a name in a layout needs more than digits');

const bytes = z
  .strictObject({
    field: payloadField().default('$').describe('Where the encoded text is. `$` is the whole payload.'),
    as: choice('base64', 'hex', 'bytes').describe('How it is encoded. `bytes`: the payload is the bytes themselves.'),
    layout: layout.optional().describe('The numbers in the bytes, in order. Without it, the bytes become the payload.'),
    into: z.string().min(1).optional().describe('Keep the payload, and add the result as this member.'),
  })
  .superRefine(({ field, as, into, layout: numbers }, context) => {
    const fault = (key: string, message: string): void => context.addIssue({ code: 'custom', path: [key], message });
    if (as === 'bytes' && field !== '$') fault('as', 'a field of JSON cannot hold bytes; write base64 or hex');
    if (as === 'bytes' && !numbers) fault('as', 'it needs a layout');
    if (into !== undefined && field === '$') fault('into', 'it needs a field, in a JSON payload that can be kept');
    if (into?.startsWith('$')) fault('into', 'expected a plain name, such as decoded');
  });

export type BytesOptions = z.output<typeof bytes>;
export type DecodeOptions = 'sparkplug' | 'form' | BytesOptions;

export const spec: StepSpec<DecodeOptions> = {
  schema: z
    .union([
      z
        .string()
        .toLowerCase()
        .pipe(z.enum(['sparkplug', 'form'])),
      bytes,
    ])
    .describe('Turns the payload into JSON: `sparkplug`, `form`, or base64 or hex text with a layout.'),
  summarize: (options) => (typeof options === 'string' ? options : `${options.field} as ${options.as}`),
};
