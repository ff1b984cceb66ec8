import * as z from 'zod';
import type { StepSpec } from '../step.ts';
import { expressionProblem } from './expression.ts';

const MAX_LENGTH = 16_384;
const MAX_SUMMARY = 120;

export const spec: StepSpec<string> = {
  schema: z
    .string(`expected an expression as text; put it in single quotes, as in map: '{ "celsius": $.temp }'`)
    .max(MAX_LENGTH, { abort: true })
    .superRefine((source, context) => {
      const message = expressionProblem(source);
      if (message) context.addIssue({ code: 'custom', message });
    })
    .describe(
      'Replaces the payload with the result of this JSONata expression. `$` is the payload, and `$subject` and `$ts` ' +
        'are set. No result drops the message.',
    ),
  summarize(source) {
    const line = source.replace(/\s+/g, ' ').trim();
    return line.length > MAX_SUMMARY ? `${line.slice(0, MAX_SUMMARY)}…` : line;
  },
};
