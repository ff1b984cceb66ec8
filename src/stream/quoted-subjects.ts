// Subjects as JSON strings, each at its slot. Copying one takes a fraction of the time that quoting it does.
import type { Message } from '../core/message.ts';
import { SUBJECT_SLOTS } from '../core/subject-map.ts';

const SLOT_BYTES = 64;
const WORD_BYTES = 8;
/** The system gives memory only to the part that is filled. Eight bytes of UTF-8 never read as a NaN. */
const words = new Float64Array((SUBJECT_SLOTS * SLOT_BYTES) / WORD_BYTES);
const bytes = Buffer.from(words.buffer);
/** 0 for a subject that is too long. */
const lengths = new Uint8Array(SUBJECT_SLOTS);
const subjects: string[] = [''];

function fill(slot: number, subject: string): void {
  const [quoted, start] = [JSON.stringify(subject), slot * SLOT_BYTES];
  while (subjects.length <= slot) subjects.push('');
  subjects[slot] = subject;
  bytes.fill(' ', start, start + SLOT_BYTES);
  lengths[slot] = Buffer.byteLength(quoted) <= SLOT_BYTES ? bytes.write(quoted, start) : 0;
}

/** Returns where it ends, or undefined if it has no slot that it fits. It overruns as a `Snippet` does. */
export function putQuotedSubject(target: DataView, at: number, { subject, subjectSlot }: Message): number | undefined {
  if (subjectSlot === 0) return undefined;
  const slot = subjectSlot & (SUBJECT_SLOTS - 1);
  if (slot >= subjects.length || subjects[slot] !== subject) fill(slot, subject);
  const length = lengths[slot] as number;
  for (let offset = 0, index = slot * (SLOT_BYTES / WORD_BYTES); offset < length; offset += WORD_BYTES)
    target.setFloat64(at + offset, words[index++] as number, true);
  return length > 0 ? at + length : undefined;
}
