import { RejectedError } from '../core/errors.ts';
import type { Message } from '../core/message.ts';

const PLACEHOLDER = /\{([^{}]+)\}/;

export function addressProblem(template: string): string | undefined {
  const literals = template.split(PLACEHOLDER).filter((_, index) => index % 2 === 0);
  return /[{}]/.test(literals.join('')) ? 'a brace is unmatched or empty; write {subject} or {HEADER}' : undefined;
}

/** Fills `{subject}` and `{HEADER}` in one pass, so braces in a value stay text. Throws RejectedError if it cannot. */
export function compileAddress(template: string): (message: Message) => string {
  const pieces = template.split(PLACEHOLDER);
  if (pieces.length === 1) return () => template;
  return (message) => {
    let address = pieces[0] as string;
    for (let index = 1; index < pieces.length; index += 2) {
      const name = pieces[index] as string;
      const value = name === 'subject' ? message.subject : message.header(name);
      if (value === undefined)
        throw new RejectedError('INVALID_TOPIC', `the address "${template}" needs the header "${name}"`);
      address += `${value}${pieces[index + 1]}`;
    }
    if (address === '') throw new RejectedError('INVALID_TOPIC', `the address "${template}" came out empty`);
    return address;
  };
}
