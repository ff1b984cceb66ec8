import { parsePayload, payloadText } from '../../../core/json.ts';
import type { Message } from '../../../core/message.ts';
import { payloadOf, rewritten } from '../payloads.ts';
import type { Step } from '../step.ts';
import { compileExpression } from './expression.ts';

/** Parsed afresh, since an expression may change it, and other routes share the message's own. */
function inputOf({ payload }: Message): unknown {
  const json = parsePayload(payload);
  const input = json === undefined ? payloadText(payload) : json;
  if (input === undefined) throw new Error('the payload is neither JSON nor text; put a decode step first');
  return input;
}

/** Undefined if the payload holds no bigint. */
function withBigintsAsText(message: Message): unknown {
  let found = false;
  const json = JSON.stringify(inputOf(message), (_name, value) => {
    found ||= typeof value === 'bigint';
    return typeof value === 'bigint' ? String(value) : value;
  });
  return found ? JSON.parse(json) : undefined;
}

export function create(source: string): Step {
  const evaluate = compileExpression(source);

  function resultFor(message: Message): unknown {
    const variables = { subject: message.subject, ts: message.receivedAt };
    const input = inputOf(message);
    try {
      return evaluate(input, variables);
    } catch (error) {
      // JSONata can move an integer beyond 2^53, but not look at it. As text it loses no digit.
      const asText = withBigintsAsText(message);
      if (asText === undefined) throw error;
      return evaluate(asText, variables);
    }
  }

  return {
    process(message, emit) {
      if (message.deletes) return emit(message);
      const result = resultFor(message);
      return result === undefined ? undefined : emit(rewritten(message, payloadOf(result)));
    },
    remark: (message) =>
      message.deletes || resultFor(message) !== undefined ? undefined : 'the expression has no result',
  };
}
