import { parsePayload, payloadText } from '../../../core/json.ts';
import type { Message } from '../../../core/message.ts';
import { quote } from '../../../match/describe.ts';
import { isRecord } from '../../../match/path.ts';
import { payloadOf, requiredField } from '../payloads.ts';
import { compileLayout } from './layout.ts';
import type { BytesOptions } from './spec.ts';

/** Node decodes whatever it is given, so a wrong field would come out as wrong numbers. */
const DIGITS = {
  base64(text: string): string | undefined {
    const digits = text.replace(/\s+/g, '').replace(/={1,2}$/, '');
    return /^[\w+/-]*$/.test(digits) && digits.length % 4 !== 1 ? digits : undefined;
  },
  hex(text: string): string | undefined {
    const digits = text.replace(/^\s*0x|[\s:]+/gi, '');
    return /^[\da-f]*$/i.test(digits) && digits.length % 2 === 0 ? digits : undefined;
  },
};

function compileSource({ field, as }: BytesOptions): (message: Message) => Buffer {
  if (as === 'bytes') return ({ payload }) => payload;
  // Hex such as 1234 is also JSON, so a whole payload is taken as it is written.
  const wholeText = ({ payload }: Message): unknown => payloadText(payload)?.replace(/^"(.*)"$/s, '$1');
  const read = field === '$' ? wholeText : requiredField(field);
  return (message) => {
    const text = read(message);
    const digits = typeof text === 'string' ? DIGITS[as](text) : undefined;
    if (digits === undefined)
      throw new Error(`it needs ${as} text in ${field}, but that is ${text === undefined ? 'binary' : quote(text)}`);
    return Buffer.from(digits, as);
  };
}

function asValue(bytes: Buffer): unknown {
  const value = parsePayload(bytes) ?? payloadText(bytes);
  if (value === undefined) throw new Error('the decoded bytes are neither JSON nor text; give a layout');
  return value;
}

/** Gives a message's new payload. */
export function compileBytes(options: BytesOptions): (message: Message) => Buffer {
  const { layout, into } = options;
  const bytesOf = compileSource(options);
  const numbersOf = layout && compileLayout(layout);
  return (message) => {
    const bytes = bytesOf(message);
    if (into === undefined) return numbersOf ? payloadOf(numbersOf(bytes)) : bytes.length > 0 ? bytes : payloadOf('');
    const whole = message.json();
    if (!isRecord(whole)) throw new Error(`it needs a JSON object to add "${into}" to`);
    return payloadOf({ ...whole, [into]: (numbersOf ?? asValue)(bytes) });
  };
}
