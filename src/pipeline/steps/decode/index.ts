import { formToJson } from '../../../core/form.ts';
import { payloadText } from '../../../core/json.ts';
import type { Message } from '../../../core/message.ts';
import { rewritten } from '../payloads.ts';
import type { Step } from '../step.ts';
import { compileBytes } from './bytes.ts';
import type { DecodeOptions } from './spec.ts';

let sparkplug: typeof import('./sparkplug/step.ts') | undefined;

export async function load(options: DecodeOptions): Promise<void> {
  if (options === 'sparkplug') sparkplug = await import('./sparkplug/step.ts');
}

function fromForm({ payload }: Message): Buffer {
  const text = payloadText(payload)?.trim();
  if (text === undefined || !text.includes('=') || /^[[{]/.test(text))
    throw new Error('the payload is not a form such as a=1&b=2');
  return Buffer.from(formToJson(new URLSearchParams(text)));
}

export function create(options: DecodeOptions): Step {
  if (options === 'sparkplug') return (sparkplug as NonNullable<typeof sparkplug>).create();
  const decode = options === 'form' ? fromForm : compileBytes(options);
  return { process: (message, emit) => emit(message.deletes ? message : rewritten(message, decode(message))) };
}
