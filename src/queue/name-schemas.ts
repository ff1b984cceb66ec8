import * as z from 'zod';
import { groupNameProblem, queueNameOf, queueNameProblem } from './names.ts';

function reporting(problemOf: (name: string) => string | undefined): (name: string, context: z.RefinementCtx) => void {
  return (name, context) => {
    const message = problemOf(name);
    if (message) context.addIssue({ code: 'custom', message });
  };
}

export const queueName = z.string().overwrite(queueNameOf).superRefine(reporting(queueNameProblem));
export const groupName = z.string().superRefine(reporting(groupNameProblem));
