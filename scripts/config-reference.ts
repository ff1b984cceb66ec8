import * as z from 'zod';
import { partKeys, partSchema } from '../src/config/gobridge/part-schema.ts';
import { bindingSchema, routeSchema } from '../src/config/gobridge/route-schema.ts';
import { storesSchema } from '../src/config/gobridge/stores.ts';
import { UNUSED_KEYS } from '../src/config/gobridge/unused-keys.ts';
import { featureSpecs, sectionSchemas } from '../src/config/sections.ts';
import type { PartKind } from '../src/connectors/spec.ts';
import { TRANSPORTS } from '../src/connectors/specs.ts';
import { DESTINATIONS, destinations } from '../src/core/fields.ts';
import { destinationsSchema, flowSchema, remoteKeyRows, remotesSchema } from './flows-schema.ts';

type Schema = z.core.JSONSchema.JSONSchema;

const PART_KINDS: PartKind[] = ['session', 'receiver', 'sender'];
const SET_ASIDE = /^(Accepted, and needless here|Refused[^:]*): (.*)\.$/;
const PLACEHOLDER: Schema = { type: 'string', pattern: '\\$\\{' };

interface Topic {
  heading: string;
  schema: Schema;
  /** Keys that an earlier heading has covered. */
  omit?: readonly string[];
}

/** `place` names the schema in UNUSED_KEYS, whose keys an editor must accept too. */
function toJson(schema: z.ZodType, place = ''): Schema {
  const { $schema: _, ...json } = z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any', target: 'draft-7' });
  for (const [name, unused] of Object.entries(UNUSED_KEYS[place] ?? {})) {
    const steps = name.split('.');
    const last = steps.pop() as string;
    const parent = steps.reduce((above: Schema, step) => {
      const below = above.properties?.[step] as Schema;
      return (below.items as Schema | undefined) ?? below;
    }, json);
    parent.properties = { ...parent.properties, [last]: toJson(unused) };
  }
  return json;
}

function sections(): [name: string, schema: Schema][] {
  const features = [...featureSpecs].map(([name, { schema }]): [string, z.ZodType] => [name, schema]);
  return [...Object.entries({ ...sectionSchemas, stores: storesSchema }), ...features].map(([name, schema]) => [
    name,
    toJson(schema, name),
  ]);
}

function partsOf(kind: PartKind): [transport: string, schema: Schema][] {
  return [...TRANSPORTS].flatMap(([name, spec]): [string, Schema][] => {
    const schema = partSchema(kind, name, spec);
    return schema ? [[name, toJson(schema, `${name} ${kind}`)]] : [];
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

/** A flow's `to`, and that of a feature, share one definition. */
function forEditors(key: string, value: Schema): unknown {
  if (value?.title !== DESTINATIONS) return allowPlaceholders(key, value);
  return { description: value.description, allOf: [{ $ref: `#/definitions/${DESTINATIONS}` }] };
}

function editorSchema(): string {
  const listOf = (items: Schema): Schema => ({ type: 'array', items });
  const parts = PART_KINDS.map((kind) => [`${kind}s`, listOf({ anyOf: partsOf(kind).map(([, schema]) => schema) })]);
  const file: Schema = {
    title: 'bridge.yaml',
    $schema: 'http://json-schema.org/draft-07/schema#',
    type: 'object',
    properties: {
      ...Object.fromEntries([...sections(), ...parts]),
      remotes: toJson(remotesSchema),
      flows: listOf(toJson(flowSchema(destinations()))),
      bindings: listOf(toJson(bindingSchema)),
      routes: listOf(toJson(routeSchema)),
    },
    definitions: { [DESTINATIONS]: toJson(destinationsSchema) },
    additionalProperties: false,
    patternProperties: { '^x-': {} },
  };
  return `${JSON.stringify(file, forEditors, 1)}\n`;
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

function topics(): Topic[] {
  return [
    { heading: '## flows', schema: toJson(flowSchema(destinations())) },
    ...sections().map(([name, schema]) => ({ heading: `## ${name}`, schema })),
    ...PART_KINDS.flatMap((kind): Topic[] => [
      {
        heading: `## ${kind}s`,
        schema: toJson(
          z.object({ ...partKeys[kind], transport: z.string().optional().describe('One of those below.') }),
        ),
      },
      ...partsOf(kind).map(([transport, schema]) => ({
        heading: `### \`${transport}\` ${kind}`,
        schema,
        omit: [...Object.keys(partKeys[kind]), 'transport'],
      })),
    ]),
    { heading: '## bindings', schema: toJson(bindingSchema) },
    { heading: '## routes', schema: toJson(routeSchema) },
  ];
}

function table(header: string[], rows: string[][]): string {
  const line = (cells: string[]): string => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`;
  return [line(header), `|${'---|'.repeat(header.length)}`, ...rows.map(line)].join('\n');
}

function describeKeys({ heading, schema, omit = [] }: Topic): string {
  const rows = [...keysOf(schema)]
    .filter(({ name, key }) => !omit.includes(name.split('.')[0] ?? '') && !SET_ASIDE.test(key.description ?? ''))
    .map(({ name, key, required }) => {
      const fallback = typeof key.default === 'object' || key.default === '' ? undefined : key.default;
      const ifAbsent = required ? 'required' : fallback === undefined ? '' : `\`${fallback}\``;
      return [`\`${name}\``, typeOf(key), ifAbsent, key.description ?? ''];
    });
  const keys = rows.length > 0 ? table(['key', 'value', 'default', 'meaning'], rows) : 'No options.';
  return [heading, schema.description, keys].filter(Boolean).join('\n\n');
}

function describeUnusedKeys({ heading, schema }: Topic): string[] {
  const byDescription = new Map<string, string[]>();
  for (const {
    name,
    key: { description = '' },
  } of keysOf(schema)) {
    if (SET_ASIDE.test(description))
      byDescription.set(description, [...(byDescription.get(description) ?? []), `\`${name}\``]);
  }
  const rows = [...byDescription].map(([description, names]) => {
    const [, fate = '', reason = ''] = SET_ASIDE.exec(description) ?? [];
    return [names.join(', '), fate.startsWith('Refused') ? `r${fate.slice(1)}` : 'ignored', reason];
  });
  return rows.length > 0 ? [heading.replace('###', '##'), table(['keys', 'are', 'because'], rows)] : [];
}

const page = (...paragraphs: string[]): string => `${paragraphs.join('\n\n')}\n`;

export function generatedDocs(): Record<string, string> {
  return {
    'docs/bridge.schema.json': editorSchema(),
    'docs/reference.md': page(
      '# bridge.yaml reference',
      'Every key, generated from the schema by `npm run docs`. [Configuration](configuration.md) explains how the parts fit together. Keys that matter only to GoBridge have [a page of their own](gobridge.md).',
      '## remotes',
      'Each remote has a `url`, whose scheme picks its transport. Its options are written flat, and each is described below under that transport. [Flows](flows.md#remotes) lists the defaults that differ.',
      table(['transport', 'schemes', 'on the remote', 'also beside `from`', 'also beside `to`'], remoteKeyRows()),
      ...topics().map(describeKeys),
    ),
    'docs/gobridge.md': page(
      '# Keys from GoBridge that do nothing here',
      'A config written for GoBridge loads as it is, apart from the keys that are refused below. An ignored key may stay in the file. This page is generated by `npm run docs`.',
      ...topics().flatMap(describeUnusedKeys),
    ),
  };
}
