import * as z from 'zod';
import { choice } from '../core/fields.ts';
import { PatternError } from './budget.ts';
import { compileField, OPERATORS, type Operator } from './conditions.ts';
import { filterSlip } from './topic-slips.ts';

const operators = Object.keys(OPERATORS) as [Operator, ...Operator[]];

/** A condition that is well formed, and would never hold. */
function slipIn(field: string, operator: Operator, value: unknown): [key: string, message: string] | undefined {
  if (/^(msg\.)?payload($|[.[])|^\$\w/.test(field))
    return ['field', 'a payload field is written $.name, and the whole payload $'];
  if (/^(topic|subject)$/i.test(field) && field !== 'subject')
    return ['field', `the topic of the message is written subject; for a header, write header.${field}`];
  if (typeof value !== 'string') return undefined;
  if (field === 'subject' && ['eq', 'ne', 'prefix'].includes(operator) && /(^|\/)[#+*](\/|$)/.test(value))
    return ['operator', `${operator} takes wildcards as plain text; for + and #, write operator: topic`];
  const slip = operator === 'topic' && filterSlip(value);
  return slip ? ['value', slip] : undefined;
}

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
    const [key, message] = slipIn(field, operator, value) ?? [];
    if (key) return context.addIssue({ code: 'custom', path: [key], message });
    check('field', () => compileField(field));
    check('value', () => OPERATORS[operator](value));
  });
