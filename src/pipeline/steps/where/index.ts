import type { Message } from '../../../core/message.ts';
import { type Condition, compileCondition } from '../../../match/conditions.ts';
import { whyUnmet } from '../../../match/describe.ts';
import type { Step } from '../step.ts';

export function create(conditions: readonly Condition[]): Step {
  const tests = conditions.map((condition) => ({ condition, holds: compileCondition(condition) }));
  // The deletion of a retained message has no payload or headers to judge, and must follow the value that was passed.
  const deletionTests = tests.filter(({ condition: { field } }) => field === 'subject');
  const firstUnmet = (message: Message): Condition | undefined =>
    (message.deletes ? deletionTests : tests).find(({ holds }) => !holds(message))?.condition;
  return {
    process: (message, emit) => (firstUnmet(message) ? undefined : emit(message)),
    remark(message) {
      const unmet = firstUnmet(message);
      return unmet && whyUnmet(unmet, message);
    },
  };
}
