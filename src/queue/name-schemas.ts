import * as z from 'zod';
import { checked } from '../core/fields.ts';
import { groupNameProblem, queueNameOf, queueNameProblem } from './names.ts';

export const queueName = z.string().overwrite(queueNameOf).pipe(checked(queueNameProblem));
export const groupName = checked(groupNameProblem);
