// What each step makes of a message, for `explain`. The steps are new ones, so the running state is not touched.
import { describeError } from '../../core/errors.ts';
import { payloadText } from '../../core/json.ts';
import type { Message } from '../../core/message.ts';
import type { StepConfig } from '../model.ts';
import { createStep } from './load.ts';

/** How many messages are shown after a step, and followed to the next. */
const MAX_MESSAGES = 20;
const MAX_PAYLOAD_LENGTH = 4096;

export interface ShownMessage {
  subject: string;
  /** Cut short with `…` if it is long. */
  payload: string;
  /** Set if the payload is not text. */
  encoding?: 'base64' | undefined;
}

export interface StepExplanation {
  /** Counted from 1. */
  step: number;
  type: string;
  summary: string;
  /** How many messages came out. `messages` has the first few. */
  count: number;
  messages: ShownMessage[];
  remark?: string | undefined;
  /** Why the step failed on a message. */
  problem?: string | undefined;
}

function shown({ subject, payload }: Message): ShownMessage {
  const text = payloadText(payload);
  const whole = text ?? payload.toString('base64');
  const cut = whole.length > MAX_PAYLOAD_LENGTH ? `${whole.slice(0, MAX_PAYLOAD_LENGTH)}…` : whole;
  return { subject, payload: cut, encoding: text === undefined ? 'base64' : undefined };
}

/** It ends at the step from which nothing comes out. */
export function traceSteps(
  configs: readonly StepConfig[],
  first: Message,
): { steps: StepExplanation[]; outputs: Message[] } {
  const steps: StepExplanation[] = [];
  let messages = [first];
  for (const config of configs) {
    if (messages.length === 0) break;
    const outputs: Message[] = [];
    const take = (message: Message): undefined => void outputs.push(message);
    const step = createStep(config, { release: take });
    let remark: string | undefined;
    let problem: string | undefined;
    for (const message of messages) {
      try {
        step.process(message, take);
        remark ??= step.remark?.(message);
      } catch (error) {
        problem ??= describeError(error);
      }
    }
    step.flush?.();
    messages = outputs.slice(0, MAX_MESSAGES);
    const { type, summary } = config;
    steps.push({
      step: steps.length + 1,
      type,
      summary,
      count: outputs.length,
      messages: messages.map(shown),
      remark,
      problem,
    });
  }
  return { steps, outputs: messages };
}
