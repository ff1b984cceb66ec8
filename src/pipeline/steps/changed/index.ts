import { createHash } from 'node:crypto';
import { steadyNow } from '../../../core/clock.ts';
import { stringifyJson } from '../../../core/json.ts';
import type { Message } from '../../../core/message.ts';
import { compileField } from '../../../match/conditions.ts';
import { asNumber } from '../../../match/values.ts';
import { BoundedState } from '../bounded-state.ts';
import type { Step } from '../step.ts';
import type { ChangedOptions } from './spec.ts';

/** Longer values are remembered by their hash. */
const LONGEST_KEPT = 256;
/** As doubles, 20.3 - 20.1 falls just short of 0.2. */
const ROUNDING = 1e-9;

type Value = string | number | bigint | boolean | null;

interface Passed {
  readonly value: Value;
  readonly at: number;
  readonly bytes: number;
}

/** `kind` keeps a payload, a field's text and a field's JSON apart. */
function fingerprint(kind: string, content: Buffer): string {
  return content.length > LONGEST_KEPT
    ? `${kind}#${createHash('sha256').update(content).digest('base64')}`
    : `${kind}:${content.toString('latin1')}`;
}

/** Nothing is stored, so the first message of each subject after a start passes: a restart never hides a change. */
export function create({ field, by, or_every }: ChangedOptions): Step {
  const read = field || by ? compileField(field ?? '$') : undefined;
  const passed = new BoundedState<Passed>();

  function comparedIn(message: Message): Value {
    const value = read?.(message);
    // With a field that is absent or misspelt, too much passes rather than too little.
    if (value === undefined) return fingerprint('payload', message.payload);
    if (by) {
      const number = asNumber(value);
      if (number !== undefined) return number;
    }
    if (typeof value === 'string') return fingerprint('text', Buffer.from(value));
    return typeof value === 'object' && value
      ? fingerprint('json', Buffer.from(stringifyJson(value)))
      : (value as Value);
  }

  function differs(value: Value, last: Value): boolean {
    if (!by) return value !== last;
    if (typeof value === 'number' && typeof last === 'number') return Math.abs(value - last) >= by * (1 - ROUNDING);
    if (typeof value === 'bigint' && typeof last === 'bigint') return Math.abs(Number(value - last)) >= by;
    return value !== last;
  }

  return {
    once: true,
    process(message, emit) {
      const { subject } = message;
      if (message.deletes) {
        passed.delete(subject);
        return emit(message);
      }
      const value = comparedIn(message);
      const last = passed.get(subject);
      const at = or_every ? steadyNow() : 0;
      if (last && !differs(value, last.value) && !(or_every && at - last.at >= or_every)) return undefined;
      passed.set(subject, { value, at, bytes: typeof value === 'string' ? value.length : 0 });
      const sent = emit(message);
      // Its source will send it again, and that must not look like a repeat.
      sent?.catch(() => passed.delete(subject));
      return sent;
    },
    recall: (message, emit) => emit(message),
    remark: () => 'it passes only if it differs from the last one passed for this subject',
  };
}
