import * as z from 'zod';
import { flowFields } from '../src/config/flows/flows.ts';
import { partKeys, partSchema } from '../src/config/gobridge/part-schema.ts';
import { bindingSchema, routeSchema } from '../src/config/gobridge/route-schema.ts';
import { storesSchema } from '../src/config/gobridge/stores.ts';
import { UNUSED_KEYS } from '../src/config/gobridge/unused-keys.ts';
import { sectionSchemas } from '../src/config/sections.ts';
import type { PartKind } from '../src/connectors/spec.ts';
import { TRANSPORTS } from '../src/connectors/specs.ts';
import { DESTINATIONS, destinations } from '../src/core/fields.ts';
import { featureSpecs } from '../src/features/specs.ts';
import { destinationsSchema, flowSchema, remotesSchema } from './flows-schema.ts';
import { code, jsonSchemaOf, keysOf, keyTable, rowsOf, type Schema, SET_ASIDE, table } from './reference-tables.ts';
import { localOptions, nestingInLists, optionsOnlyInLists, PART_KINDS, remoteOptions } from './reference-transports.ts';

const PLACEHOLDER: Schema = { type: 'string', pattern: '\\$\\{' };

interface Topic {
  heading: string;
  schema: Schema;
}

/** `place` names the schema in UNUSED_KEYS, whose keys an editor must accept too. */
function toJson(schema: z.ZodType, place = ''): Schema {
  const json = jsonSchemaOf(schema);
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

const SEE_ALSO = { steps: '[Steps](steps.md)', match: '[Conditions](patterns.md#conditions)' };

const describeKeys = (schema: Schema): string => keyTable(rowsOf(schema, SEE_ALSO));

function describeLists(): string[] {
  const ofFlows = new Set(rowsOf(toJson(flowFields)).map(({ name }) => name));
  const ofRoutes = rowsOf(toJson(routeSchema), SEE_ALSO).filter(({ name }) => !ofFlows.has(name));
  const { session_id } = partKeys.receiver;
  const transport = z.string().optional().describe('Its kind; see [the lists](routes.md#the-lists).');
  return [
    "## GoBridge's lists",
    'These keys are only for [a file in that format](routes.md). Every entry of a list needs an `id`.',
    '### `sessions`, `receivers` and `senders`',
    describeKeys(toJson(z.object({ transport, session_id }))),
    'The options are those described above. A receiver takes those of `from`, a sender those of `to`, and a session those that stand only on a remote. `session_mode` and `outbox` stand beside `id`. The others go in `options`, except for these:',
    nestingInLists(),
    "These keys take the place of a flow's `url`, `topic` or path:",
    optionsOnlyInLists(),
    '### bindings',
    describeKeys(toJson(bindingSchema.omit({ id: true }))),
    '### routes',
    'A route takes the `steps` and `policy` of a [flow](#flows), and these.',
    keyTable(ofRoutes),
  ];
}

function placesOfUnusedKeys(): Topic[] {
  return [
    ...sections().map(([name, schema]) => ({ heading: `## ${name}`, schema })),
    ...PART_KINDS.flatMap((kind) =>
      partsOf(kind).map(([transport, schema]) => ({ heading: `## ${code(transport)} ${kind}`, schema })),
    ),
    { heading: '## bindings', schema: toJson(bindingSchema) },
    { heading: '## routes', schema: toJson(routeSchema) },
  ];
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
  return rows.length > 0 ? [heading, table(['Keys', 'Are', 'Because'], rows)] : [];
}

const page = (...paragraphs: string[]): string => `${paragraphs.join('\n\n')}\n`;

export function generatedDocs(): Record<string, string> {
  return {
    'docs/bridge.schema.json': editorSchema(),
    'docs/reference.md': page(
      '# bridge.yaml reference',
      'Look up any key here. `npm run docs` generates this page from the schema. [Configuration](configuration.md) says how to write values. "The lists" are [GoBridge\'s format](routes.md), which you can ignore if you write flows.',
      ...sections().flatMap(([name, schema]) => [`## ${name}`, schema.description ?? [], describeKeys(schema)].flat()),
      '## flows',
      describeKeys(toJson(flowSchema(destinations()))),
      '### Options in from and to',
      ...localOptions(),
      '## remotes',
      'Each [remote](flows.md#remotes) has a `url`, whose scheme picks one of the transports below. A `webhook` or `email` in `to` takes the options of that transport too.',
      ...remoteOptions(),
      ...describeLists(),
    ),
    'docs/gobridge.md': page(
      '# Keys from GoBridge that do nothing here',
      'A config written for GoBridge loads as it is, apart from the keys that are refused below. An ignored key may stay in the file. This page is generated by `npm run docs`.',
      ...placesOfUnusedKeys().flatMap(describeUnusedKeys),
    ),
  };
}
