import type { KeyPath, ReceiverConfig, Report, SenderConfig } from '../../connectors/spec.ts';
import { filterSlip } from '../../match/topic-slips.ts';
import { addressFor, addressProblem } from '../addresses.ts';
import { type Declaration, filtersOf, type PartEntry } from '../declared.ts';
import { suggestion } from '../reader.ts';
import type { WrittenBinding, WrittenRoute } from './route-schema.ts';

export interface Lists {
  sessions: PartEntry<unknown>[];
  receivers: PartEntry<ReceiverConfig>[];
  senders: PartEntry<SenderConfig>[];
  bindings: Declaration<WrittenBinding>[];
  routes: (Declaration<WrittenRoute> & { receiverId: string | undefined })[];
}

const ACK_AFTER = { direct_hold: 'target_accept', shared_outbox: 'outbox_persist' };

/** Checks the ids that tie the lists together. */
export function checkLinks(lists: Lists, report: Report): void {
  const ids = (entries: readonly Declaration<unknown>[]): Set<string> => {
    const seen = new Set<string>();
    for (const { id, path } of entries) {
      if (id !== undefined && seen.has(id)) report([...path, 'id'], `the id "${id}" is already used in ${path[0]}`);
      if (id !== undefined) seen.add(id);
    }
    return seen;
  };
  const known = {
    session: ids(lists.sessions),
    receiver: ids(lists.receivers),
    sender: ids(lists.senders),
    binding: ids(lists.bindings),
    route: ids(lists.routes),
  };
  const refer = (path: KeyPath, kind: keyof typeof known, id: string | undefined): void => {
    if (id !== undefined && !known[kind].has(id))
      report(path, `there is no ${kind} "${id}"${suggestion(id, [...known[kind]])}`);
  };

  const senders = new Map(lists.senders.map((sender) => [sender.id, sender]));
  const receivers = new Map(lists.receivers.map((receiver) => [receiver.id, receiver]));
  for (const receiver of lists.receivers) {
    for (const [index, filter] of (receiver.value ? (filtersOf(receiver) ?? []) : []).entries()) {
      const slip = filterSlip(filter);
      if (slip) report([...receiver.path, 'topics', index, 'topic'], slip);
    }
  }
  const filters = new Map<string, string[]>();
  for (const { value: route } of lists.routes) {
    for (const id of route?.bindings ?? [])
      filters.set(id, [...(filters.get(id) ?? []), ...(filtersOf(receivers.get(route?.receiver_id)) ?? [])]);
  }
  for (const { path, value: binding } of lists.bindings) {
    if (!binding) continue;
    refer([...path, 'sender_id'], 'sender', binding.sender_id);
    refer([...path, 'session_id'], 'session', binding.session_id);
    const sender = senders.get(binding.sender_id);
    const problem = sender && addressProblem(addressFor(binding.address, sender), filters.get(binding.id), sender);
    if (problem) report([...path, 'address'], problem);
  }

  for (const { path, value: route, receiverId } of lists.routes) {
    refer([...path, 'receiver_id'], 'receiver', receiverId);
    const listed = new Set<string>();
    route?.bindings.forEach((id, index) => {
      refer([...path, 'bindings', index], 'binding', id);
      if (listed.has(id)) report([...path, 'bindings', index], `"${id}" is listed twice`);
      listed.add(id);
    });
    if (route) checkRoute(route, (below, message) => report([...path, ...below], message));
  }
}

function checkRoute({ resolver, bindings, dispatch_mode, delivery_mode, policy }: WrittenRoute, report: Report): void {
  if (delivery_mode && policy.ack_after && policy.ack_after !== ACK_AFTER[delivery_mode]) {
    report(['policy', 'ack_after'], `${delivery_mode} acknowledges after ${ACK_AFTER[delivery_mode]}`);
  }
  if (!resolver) {
    if (bindings.length > 1 && dispatch_mode === 'single')
      report(['bindings'], 'several bindings need a resolver, or dispatch_mode: fan_out');
    return;
  }
  const listed = new Set(bindings);
  const choose = (path: KeyPath, id: string | undefined): void => {
    if (id !== undefined && !listed.has(id))
      report(['resolver', ...path], `"${id}" is not in this route's bindings${suggestion(id, bindings)}`);
  };
  for (const [key, type] of [
    ['rules', 'rules'],
    ['header_key', 'header_map'],
    ['header_map', 'header_map'],
  ] as const) {
    if (resolver.type === type && resolver[key] === undefined)
      report(['resolver', key], `a ${type} resolver needs this key`);
    // Switching to `all` or `static` by editing only `type` is common, and means what it says.
    const ambiguous = resolver.type === 'rules' || resolver.type === 'header_map';
    if (ambiguous && resolver.type !== type && resolver[key] !== undefined)
      report(['resolver', key], `only a ${type} resolver reads this key`);
  }
  choose(['default_binding'], resolver.default_binding);
  for (const [index, rule] of (resolver.rules ?? []).entries()) choose(['rules', index, 'binding_id'], rule.binding_id);
  for (const [value, id] of Object.entries(resolver.header_map ?? {})) choose(['header_map', value], id);
}
