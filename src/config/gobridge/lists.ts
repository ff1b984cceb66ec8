import type * as z from 'zod';
import type { ReceiverConfig, SessionConfig } from '../../connectors/spec.ts';
import type { Declaration, Declared, WrittenSender } from '../declared.ts';
import { placeAt } from '../place.ts';
import { peekText, type Reader } from '../reader.ts';
import { checkLinks } from './links.ts';
import { readParts } from './parts.ts';
import { bindingSchema, routeSchema } from './route-schema.ts';
import { resolveRoute } from './routes.ts';
import type { Stores } from './stores.ts';

export const LISTS = ['sessions', 'receivers', 'senders', 'bindings', 'routes'];

/** Reads GoBridge's five lists, which refer to each other by id. */
export function readLists(reader: Reader, stores: Stores): Declared {
  const sessions = readParts<SessionConfig>(reader, 'session', reader.list('sessions'), []);
  const receivers = readParts<ReceiverConfig>(reader, 'receiver', reader.list('receivers'), sessions);
  const senders = readParts<WrittenSender>(reader, 'sender', reader.list('senders'), sessions);
  const bindings = readEntries(reader, 'bindings', bindingSchema);
  const routes = readEntries(reader, 'routes', routeSchema);
  checkLinks({ sessions, receivers, senders, bindings, routes }, (path, message) =>
    reader.report(placeAt(path), [], message),
  );
  const surroundings = {
    bindings: new Map(bindings.map(({ id, value }) => [id, value])),
    receivers: new Map(receivers.map((receiver) => [receiver.id, receiver])),
    senders: new Map(senders.map((sender) => [sender.id, sender])),
    stores,
  };
  return {
    sessions,
    receivers,
    senders,
    routes: routes.flatMap(({ value }) => (value ? resolveRoute(value, surroundings) : [])),
  };
}

function readEntries<T>(
  reader: Reader,
  name: string,
  schema: z.ZodType<T>,
): (Declaration<T> & { receiverId: string | undefined })[] {
  return reader.list(name).map((item, index) => ({
    path: [name, index],
    id: peekText(item, 'id'),
    receiverId: peekText(item, 'receiver_id'),
    value: reader.parse(schema, item, [name, index]),
  }));
}
