import type { Pending } from '../../../core/contracts.ts';
import type { Message } from '../../../core/message.ts';
import { both } from '../../../core/waiting.ts';
import { quote } from '../../../match/describe.ts';
import { topicNameProblem } from '../../../match/topic.ts';
import { asOneLevel } from '../../address.ts';
import { payloadOf, requiredField, rewritten } from '../payloads.ts';
import type { Step } from '../step.ts';

const MAX_PARTS = 10_000;
/** Each part repeats the subject. */
const MAX_SUBJECTS_LENGTH = 4 << 20;

function memberSubject(subject: string, name: string): string {
  const longer = `${subject}/${asOneLevel(name)}`;
  const problem = topicNameProblem(longer);
  if (problem && !topicNameProblem(subject)) throw new Error(`the member ${quote(name)} makes no topic: ${problem}`);
  return longer;
}

export function create(field: string): Step {
  const read = requiredField(field);

  function partsOf(message: Message): Message[] {
    const whole = read(message);
    if (typeof whole !== 'object' || whole === null)
      throw new Error(`it needs a list or an object in ${field}, but that is ${quote(whole)}`);
    const { id, subject } = message;
    const entries = Object.entries(whole);
    if (entries.length > MAX_PARTS || entries.length * subject.length > MAX_SUBJECTS_LENGTH)
      throw new Error(`${field} has ${entries.length} parts; the limit is ${MAX_PARTS}, or 4 MiB of subjects`);
    return entries.map(([name, value], index) =>
      rewritten(message, payloadOf(value), {
        // The same again if the source repeats the message, so that a receiver can drop the duplicates.
        id: `${id}.${index}`,
        subject: Array.isArray(whole) ? subject : memberSubject(subject, name),
      }),
    );
  }

  return {
    once: true,
    process(message, emit) {
      if (message.deletes) return emit(message);
      let pending: Pending;
      for (const part of partsOf(message)) pending = both(pending, emit(part));
      return pending;
    },
  };
}
