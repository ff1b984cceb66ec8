import type { PartKind } from '../../connectors/spec.ts';
import { TRANSPORTS } from '../../connectors/specs.ts';
import type { PartEntry } from '../declared.ts';
import { placeAt } from '../place.ts';
import { isMapping, peek, peekText, type Reader, suggestion } from '../reader.ts';
import { partSchema } from './part-schema.ts';
import { UNUSED_KEYS } from './unused-keys.ts';

/** Parses sessions, receivers or senders, each against the schema of its own transport. */
export function readParts<T>(
  reader: Reader,
  kind: PartKind,
  items: readonly unknown[],
  sessions: readonly PartEntry<unknown>[],
): PartEntry<T>[] {
  const schemas = new Map([...TRANSPORTS].map(([name, spec]) => [name, partSchema(kind, name, spec)]));
  const usable = [...schemas.keys()].filter((name) => schemas.get(name));
  const sessionsById = new Map(sessions.map((session) => [session.id, session]));

  return items.map((item, index) => {
    const path = [`${kind}s`, index];
    const report = (key: string, message: string): void => reader.source.report([...path, key], message);
    const sessionId = kind === 'session' ? undefined : peekText(item, 'session_id');
    const session = sessionId === undefined ? undefined : sessionsById.get(sessionId);
    const transport = peekText(item, 'transport')?.toLowerCase() ?? session?.transport;
    const spec = TRANSPORTS.get(transport ?? '');
    const schema = schemas.get(transport ?? '');

    if (!isMapping(item)) {
      reader.source.report(path, 'expected a mapping (key: value lines)');
    } else if (sessionId !== undefined && !session) {
      report(
        'session_id',
        `there is no session "${sessionId}"${suggestion(
          sessionId,
          sessions.flatMap(({ id }) => id ?? []),
        )}`,
      );
    } else if (session) {
      if (session.spec?.session && session.transport !== transport)
        report('transport', `its session "${sessionId}" is ${session.transport}`);
    } else if (transport === undefined) {
      report('transport', kind === 'session' ? 'this key is required' : 'give a transport, or a session_id');
    } else if (!schema) {
      report(
        'transport',
        `a ${kind}'s transport is one of ${usable.join(', ')}${spec ? '' : suggestion(transport, usable)}`,
      );
    } else if (kind !== 'session' && spec?.session) {
      report('session_id', `the ${transport} transport needs a session_id`);
    }

    const unused = UNUSED_KEYS[`${transport} ${kind}`];
    const parsed =
      schema && isMapping(item) ? (reader.parse(schema, item, path, unused) as object | undefined) : undefined;
    const value = parsed && ({ ...parsed, transport } as T);
    return {
      path,
      place: placeAt(path),
      id: peekText(item, 'id'),
      value,
      transport,
      sessionId,
      spec,
      topics: peek(item, 'topics'),
    };
  });
}
