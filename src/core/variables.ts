// The file beside bridge.yaml in which a box keeps the values of its `${NAME}` placeholders.
import { parsePayload } from './json.ts';

export const VARIABLES_FILE = 'variables.env';
export const MAX_VARIABLE_BYTES = 16 << 10;
export const MAX_VARIABLES_BYTES = 1 << 20;
/** Its groups: the `$` that makes it plain text, a file, a variable, and that variable's default. */
export const PLACEHOLDER = /\$(?:(\$)\{|\{(?:file:([^}]+)|([A-Za-z_]\w*)(?::-([^{}]*))?)\})/g;

const NAME = /^[A-Za-z_]\w{0,127}$/;
const ASSIGNMENT = /^(?:export\s+)?(\w+)\s*=(.*)$/s;
const NEEDS_NO_QUOTES = /^[\w./:@+=,-]*$/;
const LINE_END = /\r\n?|\n/;

export interface Variables {
  values: Map<string, string>;
  /** It never quotes a value. */
  problems: { line: number; message: string }[];
}

export function variableProblem(name: string, value = ''): string | undefined {
  if (!NAME.test(name)) return 'a name is up to 128 letters, digits and _, and does not start with a digit';
  return Buffer.byteLength(value) > MAX_VARIABLE_BYTES ? `a value has at most ${MAX_VARIABLE_BYTES} bytes` : undefined;
}

function readValue(written: string): string | { problem: string } {
  if (written.startsWith("'")) return /^'([^']*)'$/.exec(written)?.[1] ?? { problem: "expected the line to end in '" };
  if (written.startsWith('"')) {
    const value = parsePayload(Buffer.from(written));
    if (typeof value === 'string') return value;
    return { problem: 'expected the line to end in ", with \\" for a quote and \\\\ for a backslash before that' };
  }
  if (/^[“”‘’]/.test(written)) return { problem: 'these are curly quotes; type straight ones' };
  if (/(^|\s)#/.test(written))
    return { problem: 'put a comment on a line of its own, or the value in quotes if the # is part of it' };
  return written;
}

/** Node's own reader of such files cuts a password at its `#`, and passes over a line that it cannot read. */
export function parseVariables(text: string): Variables {
  const { values, problems }: Variables = { values: new Map(), problems: [] };
  for (const [index, padded] of text.split(LINE_END).entries()) {
    const line = padded.trim();
    if (line === '' || line.startsWith('#')) continue;
    const [, name, written = ''] = ASSIGNMENT.exec(line) ?? [];
    const value = readValue(written.trim());
    let message: string | undefined;
    if (name === undefined) message = 'expected NAME=value';
    else if (typeof value !== 'string') message = value.problem;
    else if ((values.get(name) ?? value) !== value) message = `${name} is given twice`;
    else {
      message = variableProblem(name, value);
      values.set(name, value);
    }
    if (message) problems.push({ line: index + 1, message });
  }
  return { values, problems };
}

/** Sets each variable, or removes it if its value is undefined. Every other line stays. */
export function withVariables(text: string, changes: Readonly<Record<string, string | undefined>>): string {
  const nameIn = (line: string): string | undefined => ASSIGNMENT.exec(line.trim())?.[1];
  let lines = text.trim() === '' ? [] : text.trimEnd().split(LINE_END);
  for (const [name, value] of Object.entries(changes)) {
    const first = lines.findIndex((line) => nameIn(line) === name);
    lines = lines.filter((line) => nameIn(line) !== name);
    if (value === undefined) continue;
    const written = NEEDS_NO_QUOTES.test(value) ? value : JSON.stringify(value);
    lines.splice(first < 0 ? lines.length : first, 0, `${name}=${written}`);
  }
  return lines.map((line) => `${line}\n`).join('');
}
