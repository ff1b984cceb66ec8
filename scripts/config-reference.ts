import * as z from 'zod';
import { bindingSchema, routeSchema } from '../src/config/gobridge/route-schema.ts';
import { type PartKind, partKeys, partSchema, sectionSchemas } from '../src/config/gobridge/schema.ts';
import { TRANSPORTS } from '../src/connectors/specs.ts';

type Schema = z.core.JSONSchema.JSONSchema;

const PART_KINDS: PartKind[] = ['session', 'receiver', 'sender'];
const SET_ASIDE = /^(Accepted, and needless here|Refused)[^:]*: (.*)\.$/;
const PLACEHOLDER: Schema = { type: 'string', pattern: '\\$\\{' };

const toJson = (schema: z.ZodType): Schema =>
  z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any', target: 'draft-7' });

function partsOf(kind: PartKind): [transport: string, schema: z.ZodType][] {
  return [...TRANSPORTS].flatMap(([name, spec]): [string, z.ZodType][] => {
    const schema = partSchema(kind, name, spec);
    return schema ? [[name, schema]] : [];
  });
}

/** Lets a `${…}` stand for any scalar, as the loader does. */
function allowPlaceholders(_key: string, value: Schema): unknown {
  if (typeof value?.properties !== 'object' || value.type !== 'object') return value;
  const loosen = ([key, property]: [string, Schema | boolean]): [string, unknown] => {
    if (typeof property !== 'object' || property.type === 'object' || property.type === 'array') return [key, property];
    const { description, default: fallback, ...rules } = property;
    const free = Object.keys(rules).every((rule) => rule === 'title' || (rule === 'type' && rules.type === 'string'));
    return [key, free || 'not' in rules ? property : { description, default: fallback, anyOf: [rules, PLACEHOLDER] }];
  };
  return { ...value, properties: Object.fromEntries(Object.entries(value.properties).map(loosen)) };
}

function editorSchema(): string {
  const lists = PART_KINDS.map((kind) => [
    `${kind}s`,
    z.array(z.union(partsOf(kind).map(([, schema]) => schema))).optional(),
  ]);
  const file = z.strictObject({
    ...sectionSchemas,
    ...Object.fromEntries(lists),
    bindings: z.array(bindingSchema).optional(),
    routes: z.array(routeSchema).optional(),
  });
  return `${JSON.stringify({ title: 'bridge.yaml', ...toJson(file), patternProperties: { '^x-': {} } }, allowPlaceholders, 1)}\n`;
}

function typeOf(schema: Schema): string {
  if (schema.title) return schema.title;
  const choices = schema.enum ?? (schema.const === undefined ? undefined : [schema.const]);
  if (choices) return choices.map((word) => `\`${word}\``).join(', ');
  if (schema.anyOf) return [...new Set(schema.anyOf.map(typeOf))].join(' or ');
  return (
    { string: 'text', integer: 'whole number', array: 'list', object: 'mapping' }[String(schema.type)] ??
    String(schema.type ?? 'any')
  );
}

/** Every key below a schema, depth first, with its dotted name. */
function* keysOf(schema: Schema, prefix = ''): Generator<{ name: string; key: Schema; required: boolean }> {
  for (const [short, key] of Object.entries(schema.properties ?? {}) as [string, Schema][]) {
    const name = prefix + short;
    const item = (key.items ?? {}) as Schema;
    if (!key.properties || key.description) yield { name, key, required: schema.required?.includes(short) ?? false };
    yield* keysOf(key, `${name}.`);
    yield* keysOf(item, `${name}[].`);
  }
}

function section(heading: string, schema: z.ZodType, omit: readonly string[] = []): string {
  const json = toJson(schema);
  const rows: string[] = [];
  const setAside = new Map<string, string[]>();
  for (const { name, key, required } of keysOf(json)) {
    if (omit.includes(name.split('.')[0] ?? '')) continue;
    const [, fate, reason] = SET_ASIDE.exec(key.description ?? '') ?? [];
    if (fate) {
      const label = `${fate === 'Refused' ? 'Refused' : 'Needless'} (${reason})`;
      setAside.set(label, [...(setAside.get(label) ?? []), `\`${name}\``]);
      continue;
    }
    const fallback = typeof key.default === 'object' || key.default === '' ? undefined : key.default;
    const cells = [
      `\`${name}\``,
      typeOf(key),
      required ? 'required' : fallback === undefined ? '' : `\`${fallback}\``,
      key.description ?? '',
    ];
    rows.push(`| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`);
  }
  const table =
    rows.length > 0 ? ['| key | value | default | meaning |', '|---|---|---|---|', ...rows].join('\n') : 'No options.';
  const notes = [...setAside].map(([label, names]) => `- ${label}: ${names.join(', ')}`).join('\n');
  return [heading, json.description, table, notes].filter(Boolean).join('\n\n');
}

function reference(): string {
  const sections = [
    '# bridge.yaml reference',
    "Generated from the schema by `npm run docs`. [Configuration](configuration.md) explains how the parts fit together. A *needless* key is one of GoBridge's that loads and has nothing to do here; a *refused* one is an error.",
    ...Object.entries(sectionSchemas).map(([name, schema]) => section(`## ${name}`, schema)),
    ...PART_KINDS.flatMap((kind) => [
      section(
        `## ${kind}s`,
        z.object({ ...partKeys[kind], transport: z.string().optional().describe('One of those below.') }),
      ),
      ...partsOf(kind).map(([transport, schema]) =>
        section(`### \`${transport}\` ${kind}`, schema, [...Object.keys(partKeys[kind]), 'transport']),
      ),
    ]),
    section('## bindings', bindingSchema),
    section('## routes', routeSchema),
  ];
  return `${sections.join('\n\n')}\n`;
}

export function generatedDocs(): Record<string, string> {
  return { 'docs/bridge.schema.json': editorSchema(), 'docs/reference.md': reference() };
}
