import * as z from 'zod';
import { choice } from '../core/fields.ts';
import { PatternError } from './budget.ts';
import { compileField, OPERATORS, type Operator } from './conditions.ts';

const operators = Object.keys(OPERATORS) as [Operator, ...Operator[]];

export const conditionSchema = z
  .strictObject({
    field: z
      .string()
      .min(1)
      .describe('`subject`, `header.NAME`, `$` (the whole payload), or a path into it such as `$.a.b` or `$.a[0]`.'),
    operator: choice(...operators).describe('How the field is compared with the value.'),
    value: z.unknown().optional().describe('What the field is compared with. Only `exists` can do without it.'),
  })
  .superRefine(({ field, operator, value }, context) => {
    const check = (key: string, compile: () => unknown): void => {
      try {
        compile();
      } catch (error) {
        if (!(error instanceof PatternError)) throw error;
        context.addIssue({ code: 'custom', path: [key], message: error.message });
      }
    };
    check('field', () => compileField(field));
    check('value', () => OPERATORS[operator](value));
  });
