// Turns a JSON Schema into the reference's tables.
import * as z from 'zod';

export type Schema = z.core.JSONSchema.JSONSchema;

export interface Row {
  name: string;
  value: string;
  ifAbsent: string;
  meaning: string;
}

export const SET_ASIDE = /^(Accepted, and needless here|Refused[^:]*): (.*)\.$/;

/** Keys whose own keys are described in one place, however many sections take them. */
export type SeeAlso = Readonly<Record<string, string>>;

export const code = (text: unknown): string => `\`${text}\``;

export function jsonSchemaOf(schema: z.ZodType): Schema {
  const { $schema: _, ...json } = z.toJSONSchema(schema, {
    io: 'input',
    unrepresentable: 'any',
    target: 'draft-7',
    // Zod leaves out the default of a key that it transforms, as it does each choice to ignore letter case.
    override: ({ zodSchema: { _zod }, jsonSchema }) => {
      if (_zod.def.type === 'default' && typeof _zod.def.defaultValue === 'string')
        jsonSchema.default ??= _zod.def.defaultValue;
    },
  });
  return json;
}

function typeOf(schema: Schema): string {
  if (schema.title) return schema.title;
  const choices = schema.enum ?? (schema.const === undefined ? undefined : [schema.const]);
  if (choices) return choices.flatMap((word) => (word === '' ? [] : code(word))).join(', ');
  if (Array.isArray(schema.type)) return schema.type.map((type) => typeOf({ type })).join(' or ');
  if (schema.anyOf) return [...new Set(schema.anyOf.map(typeOf))].join(' or ');
  return (
    { string: 'text', integer: 'whole number', array: 'list', object: 'mapping' }[String(schema.type)] ??
    String(schema.type ?? 'any')
  );
}

/** Every key below a schema, depth first, with its dotted name. */
export function* keysOf(schema: Schema, prefix = ''): Generator<{ name: string; key: Schema; required: boolean }> {
  for (const [short, key] of Object.entries(schema.properties ?? {}) as [string, Schema][]) {
    const name = prefix + short;
    if (!key.properties || key.description) yield { name, key, required: schema.required?.includes(short) ?? false };
    yield* keysOf(key, `${name}.`);
    yield* keysOf((key.items ?? {}) as Schema, `${name}[].`);
  }
}

function defaultOf({ default: value }: Schema): string {
  if (Array.isArray(value)) return value.length > 0 ? code(JSON.stringify(value)) : '';
  return value === undefined || value === '' || typeof value === 'object' ? '' : code(value);
}

/** The keys of a mapping, or of a list's items. */
export function rowsOf(schema: Schema, seeAlso: SeeAlso = {}): Row[] {
  return [...keysOf((schema.items as Schema | undefined) ?? schema)].flatMap(({ name, key, required }): Row[] => {
    const levels = name.replaceAll('[]', '').split('.');
    const link = seeAlso[levels.pop() ?? ''];
    if (SET_ASIDE.test(key.description ?? '') || levels.some((level) => level in seeAlso)) return [];
    const meaning = link ? `See ${link}.` : (key.description ?? '');
    return [{ name, value: typeOf(key), ifAbsent: required ? 'required' : defaultOf(key), meaning }];
  });
}

export function table(header: string[], rows: string[][]): string {
  const line = (cells: string[]): string => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`;
  return [line(header), `|${'---|'.repeat(header.length)}`, ...rows.map(line)].join('\n');
}

export function groupBy<T>(items: readonly T[], keyOf: (item: T) => string): [T, ...T[]][] {
  const groups = new Map<string, [T, ...T[]]>();
  for (const item of items) groups.set(keyOf(item), [...(groups.get(keyOf(item)) ?? []), item] as [T, ...T[]]);
  return [...groups.values()];
}

/** Keys that differ only in where they stand share a row. So do those that repeat a key of the level above. */
export function keyTable(rows: readonly Row[]): string {
  const shortName = ({ name }: Row): string => name.replace(/.*\./, '');
  const repeats = (row: Row): boolean =>
    rows.some(({ name, meaning }) => name !== row.name && name === shortName(row) && meaning === row.meaning);
  const merged = groupBy(rows, (row) =>
    repeats(row) ? '' : [shortName(row), row.value, row.ifAbsent, row.meaning].join(),
  );
  return table(
    ['Key', 'Value', 'Default', 'Meaning'],
    merged.map(([row, ...twins]) => [
      [row, ...twins].map(({ name }) => code(name)).join(', '),
      ...(repeats(row) ? ['', '', 'As above, for this one alone.'] : [row.value, row.ifAbsent, row.meaning]),
    ]),
  );
}
