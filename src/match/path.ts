/** Object keys and array indexes, from the outside in. */
export type Path = readonly (string | number)[];

const STEP = /\.([^.[]+)|\[(\d{1,9})\]|\[("(?:[^"\\]|\\["\\/bfnrt]|\\u[\da-fA-F]{4})*")\]/y;
const PLAIN_KEY = /^[^.[]+$/;

export function isRecord(value: unknown): value is Readonly<Record<string, unknown>> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Reads `$`, `$.a.b`, `$.a[0]` and `$["a.b"]`. Undefined if the text is none of these. */
export function parsePath(text: string): Path | undefined {
  if (!text.startsWith('$')) return undefined;
  const path: (string | number)[] = [];
  STEP.lastIndex = 1;
  while (STEP.lastIndex < text.length) {
    const step = STEP.exec(text);
    if (!step) return undefined;
    const [, key, index, quoted = ''] = step;
    try {
      path.push(key ?? (index === undefined ? JSON.parse(quoted) : Number(index)));
    } catch {
      return undefined;
    }
  }
  return path;
}

export function formatPath(path: Path): string {
  const steps = path.map((step) =>
    typeof step === 'string' && PLAIN_KEY.test(step) ? `.${step}` : `[${JSON.stringify(step)}]`,
  );
  return `$${steps.join('')}`;
}

/** Undefined if absent. Only the data's own members count, so `constructor` and `length` are absent. */
export function member(value: unknown, step: string | number): unknown {
  if (typeof step === 'number') return Array.isArray(value) ? value[step] : undefined;
  return isRecord(value) && Object.hasOwn(value, step) ? value[step] : undefined;
}

export function valueAt(root: unknown, path: Path): unknown {
  let value = root;
  for (const step of path) value = member(value, step);
  return value;
}
