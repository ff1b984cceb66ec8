const MAX_TEXT_BYTES = 256;

function textProblem(what: string, text: string): string | undefined {
  if (text === '') return `the ${what} is empty`;
  return Buffer.byteLength(text) > MAX_TEXT_BYTES ? `the ${what} is longer than ${MAX_TEXT_BYTES} bytes` : undefined;
}

export function nameProblem(name: string): string | undefined {
  const unusable = /[\p{Cc}\uFFFD]|^\s|\s$|^\.\.?$/u.test(name);
  const rule = 'the name must be UTF-8 with no control characters or outer spaces, and not . or ..';
  return textProblem('name', name) ?? (unusable ? rule : undefined);
}

export function passwordProblem(password: string): string | undefined {
  return password.includes('\uFFFD') ? 'the password is not UTF-8' : textProblem('password', password);
}
