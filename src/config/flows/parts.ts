import { isDeepStrictEqual } from 'node:util';
import type * as z from 'zod';
import type { KeyPath, PartKind } from '../../connectors/spec.ts';
import { TRANSPORTS } from '../../connectors/specs.ts';
import type { PartEntry } from '../declared.ts';
import { partSchema } from '../gobridge/part-schema.ts';
import type { Reader } from '../reader.ts';
import { formatPath } from '../source.ts';
import { type FlatKey, flatKeys, merged, nest, type Setting, type Settings } from './settings.ts';

/** What the dialect decides itself: the ties between parts, and what a flow's `topic` replaces. */
const NOT_WRITTEN = ['id', 'transport', 'session_id', 'topics', 'default_topic', 'mode'];

interface Shape {
  schema: z.ZodType | undefined;
  keys: Map<string, FlatKey>;
}

const shapes = new Map<string, Shape>();

function shapeOf(kind: PartKind, transport: string): Shape {
  let shape = shapes.get(`${transport} ${kind}`);
  if (!shape) {
    const schema = partSchema(kind, transport, TRANSPORTS.get(transport) ?? {});
    shape = { schema, keys: flatKeys(schema) };
    for (const key of NOT_WRITTEN) shape.keys.delete(key);
    // Only a remote sender has an outbox here.
    if (TRANSPORTS.get(transport)?.sender?.kind !== 'remote') shape.keys.delete('outbox');
    shapes.set(`${transport} ${kind}`, shape);
  }
  return shape;
}

/** The options of one of a transport's parts, by their flat names. */
export const partKeys = (kind: PartKind, transport: string): ReadonlyMap<string, FlatKey> =>
  shapeOf(kind, transport).keys;

export interface PartRequest {
  id: string;
  transport: string;
  sessionId?: string | undefined;
  path: KeyPath;
  /** Its defaults, and what its remote says. */
  inherited?: Settings | undefined;
  /** What is written at `path`. */
  settings: Settings;
}

/** The sessions, receivers or senders that flows ask for. Flows that ask for the same id share one part. */
export class Parts<Config> {
  readonly #reader: Reader;
  readonly #kind: PartKind;
  readonly #requests = new Map<string, PartRequest & { settings: Map<string, Setting> }>();

  constructor(reader: Reader, kind: PartKind) {
    this.#reader = reader;
    this.#kind = kind;
  }

  request(request: PartRequest): void {
    const first = this.#requests.get(request.id);
    if (!first) this.#requests.set(request.id, { ...request, settings: new Map(request.settings) });
    for (const [key, setting] of first ? request.settings : []) {
      const earlier = first?.settings.get(key);
      if (!earlier) first?.settings.set(key, setting);
      else if (!isDeepStrictEqual(earlier.value, setting.value)) {
        const other = formatPath(earlier.path.slice(0, -1));
        const fix = request.transport === 'webhook' ? 'give one of them an id' : 'write it once';
        this.#reader.source.report(setting.path, `${other} is the same place, and has another value for this; ${fix}`);
      }
    }
  }

  /** By id, so that the order of the flows changes nothing. */
  build(): PartEntry<Config>[] {
    return [...this.#requests.values()]
      .sort((a, b) => (a.id < b.id ? -1 : 1))
      .map((request) => buildPart(this.#reader, this.#kind, request));
  }
}

export function buildPart<Config>(reader: Reader, kind: PartKind, request: PartRequest): PartEntry<Config> {
  const { id, transport, sessionId, path, inherited = new Map(), settings } = request;
  const { schema, keys } = shapeOf(kind, transport);
  const [written, place] = nest(keys, merged(inherited, settings), path);
  // The id is added afterwards, since it may be longer than one that a person writes.
  const parsed = schema && (reader.parse(schema, { ...written, id: kind }, place) as object | undefined);
  const value = parsed && ({ ...parsed, id, transport, ...(sessionId && { session_id: sessionId }) } as Config);
  return { path, place, id, value, transport, sessionId, spec: TRANSPORTS.get(transport), topics: [] };
}
