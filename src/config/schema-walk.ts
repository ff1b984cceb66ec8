import * as z from 'zod';
import type { KeyPath } from '../connectors/spec.ts';

/** The schemas that an input may satisfy, without their defaults, transforms and unions. */
export function alternatives(schema: z.core.$ZodType | undefined): z.core.$ZodType[] {
  if (!schema) return [];
  const definition = (schema as z.core.$ZodTypes)._zod.def;
  if ('innerType' in definition) return alternatives(definition.innerType);
  if (definition.type === 'union') return definition.options.flatMap(alternatives);
  if (definition.type !== 'pipe') return [schema];
  return alternatives(definition.in._zod.def.type === 'transform' ? definition.out : definition.in);
}

/** The keys that a mapping may have here, with their schemas. */
export function shapeOf(schemas: readonly z.core.$ZodType[]): Map<string, z.core.$ZodType> {
  return new Map(schemas.flatMap((schema) => (schema instanceof z.ZodObject ? Object.entries(schema.shape) : [])));
}

/** The schema of each item of a list, or of each value of a mapping with free keys. */
export function elementOf(schemas: readonly z.core.$ZodType[]): z.core.$ZodType | undefined {
  for (const schema of schemas) {
    if (schema instanceof z.ZodArray) return schema.element;
    if (schema instanceof z.ZodRecord) return schema.valueType;
  }
  return undefined;
}

export function literalsOf(schemas: readonly z.core.$ZodType[]): unknown[] {
  return schemas.flatMap((schema) => (schema instanceof z.ZodLiteral ? [...schema.values] : []));
}

export function keysAt(root: z.core.$ZodType, path: KeyPath): string[] {
  let schemas = alternatives(root);
  for (const step of path) schemas = alternatives(shapeOf(schemas).get(String(step)) ?? elementOf(schemas));
  return [...shapeOf(schemas).keys()];
}
