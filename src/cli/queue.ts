import { isUtf8 } from 'node:buffer';
import type { Command } from 'commander';
import { formatBytes, formatSeconds, printable } from '../core/display.ts';
import type { GroupMessage, GroupMessagePage } from '../queue/schemas.ts';
import { QUEUES_PATH, type QueueStatus } from '../queue/status.ts';
import { AdminClient, type GatewayOptions, withGatewayOptions } from './admin-client.ts';
import { JSON_FLAG, print, table } from './output.ts';

type Options = GatewayOptions & { json?: boolean } & Partial<Record<'from' | 'limit' | 'before', string>>;

const BEFORE_FLAG = ['--before <offset>', 'only messages with a lower offset'] as const;
const SHOWN_PAYLOAD_LENGTH = 60;

const pathOf = (queue: string): string => `${QUEUES_PATH}/${encodeURIComponent(queue)}`;

const groupPath = (queue: string, group: string): string => `${pathOf(queue)}/groups/${encodeURIComponent(group)}`;

function withQuery(path: string, query: Record<string, string | undefined>): string {
  const given = Object.entries(query).filter((entry): entry is [string, string] => entry[1] !== undefined);
  return `${path}?${new URLSearchParams(given)}`;
}

function payloadText({ payload, payload_bytes }: GroupMessage): string {
  const bytes = Buffer.from(payload, 'base64');
  // A payload that was cut short may end within a character.
  const cuts = bytes.length < payload_bytes ? [0, 1, 2, 3] : [0];
  const text = cuts.map((cut) => bytes.subarray(0, bytes.length - cut)).find((part) => isUtf8(part));
  return text?.toString() ?? `base64: ${payload}`;
}

function renderMessages({ lag, end, messages, next }: GroupMessagePage): string {
  if (messages.length === 0 && next === undefined) return 'The group has no such messages.';
  const rows = messages.map((message) => {
    const { offset, state, age_ms, deliveries, holder } = message;
    const text = payloadText(message);
    const heldBy = holder ? `${holder.name} (${holder.protocol}) for ${formatSeconds(holder.held_ms / 1000)}` : '-';
    const shown = text.length > SHOWN_PAYLOAD_LENGTH ? `${text.slice(0, SHOWN_PAYLOAD_LENGTH)}…` : text;
    return [offset, state, formatSeconds(age_ms / 1000), deliveries, heldBy, shown];
  });
  const listing = table(['OFFSET', 'STATE', 'AGE', 'ATTEMPTS', 'HELD BY', 'PAYLOAD'], rows);
  return `${listing}\n${lag} in all, before offset ${end}.${next === undefined ? '' : ` There are more: --from ${next}`}`;
}

function renderMessage(message: GroupMessage): string {
  const { payload: _, ...fields } = message;
  const rows = Object.entries(fields).map(([name, value]) => [
    name,
    typeof value === 'object' ? JSON.stringify(value) : value,
  ]);
  return `${table([], rows)}\n\n${payloadText(message).split('\n').map(printable).join('\n')}`;
}

function renderList({ queues }: { queues: QueueStatus[] }): string {
  if (queues.length === 0) return 'There are no queues.';
  const rows = queues.flatMap(({ name, depth, bytes, groups }) => {
    const queue = [name, depth, formatBytes(bytes)];
    if (groups.length === 0) return [[...queue, '-', '-', '-', '-']];
    return groups.map((group) => [...queue, group.name, group.lag, group.in_flight, group.members.length]);
  });
  return table(['QUEUE', 'DEPTH', 'SIZE', 'GROUP', 'LAG', 'IN FLIGHT', 'MEMBERS'], rows);
}

function renderQueue({ name, depth, bytes, max_bytes, groups }: QueueStatus): string {
  const summary = `${printable(name)}: ${depth} messages, ${formatBytes(bytes)} of ${formatBytes(max_bytes)}`;
  if (groups.length === 0) return `${summary}\nIt has no group, so it keeps every message.`;
  const rows = groups.flatMap(({ name, lag, members }) => {
    if (members.length === 0) return [[name, lag, '-', '-', '-']];
    return members.map((member) => [name, lag, member.name, member.protocol, member.in_flight]);
  });
  return `${summary}\n\n${table(['GROUP', 'LAG', 'MEMBER', 'PROTOCOL', 'IN FLIGHT'], rows)}`;
}

async function call<Reply>(
  method: string,
  path: string,
  options: Options,
  render: (reply: Reply) => string,
): Promise<void> {
  const client = await AdminClient.connect(options);
  print(options, await client.json<Reply>(method, path), render);
}

function discard(path: string, options: Options, done: string): Promise<void> {
  return call<{ discarded: number }>(
    'DELETE',
    withQuery(path, { before: options.before }),
    options,
    (reply) => `${done} Messages discarded: ${reply.discarded}.`,
  );
}

export function register(program: Command): void {
  const queue = program.command('queue').description('look at queues, and remove what is no longer wanted');
  const command = (usage: string, description: string, isDefault = false): Command =>
    withGatewayOptions(queue.command(usage, { isDefault }).description(description)).option(...JSON_FLAG);

  command('list', 'every queue with its depth, and the lag of each group', true).action((options: Options) =>
    call('GET', QUEUES_PATH, options, renderList),
  );
  command('show <queue>', 'the groups of one queue and their members').action((name: string, options: Options) =>
    call('GET', pathOf(name), options, renderQueue),
  );
  command('messages <queue> <group> [offset]', 'what a group has yet to settle, or one such message in full')
    .option('--from <offset>', 'the first offset to list')
    .option('--limit <count>', 'how many, up to 1000 (default: 100)')
    .action((name: string, group: string, offset: string | undefined, options: Options) => {
      const path = `${groupPath(name, group)}/messages`;
      if (offset !== undefined) return call('GET', `${path}/${encodeURIComponent(offset)}`, options, renderMessage);
      return call('GET', withQuery(path, { from: options.from, limit: options.limit }), options, renderMessages);
    });
  command('clear <queue> <group>', 'discard the messages of one group; other groups keep theirs')
    .option(...BEFORE_FLAG)
    .action((name: string, group: string, options: Options) =>
      discard(`${groupPath(name, group)}/messages`, options, 'Cleared the group.'),
    );
  command('remove-group <queue> <group>', 'remove a group, and discard what only it was waiting for').action(
    (name: string, group: string, options: Options) => discard(groupPath(name, group), options, 'Removed the group.'),
  );
  command('purge <queue>', 'discard the messages of a queue, for every group')
    .option(...BEFORE_FLAG)
    .action((name: string, options: Options) => discard(`${pathOf(name)}/messages`, options, 'Purged the queue.'));
  command('delete <queue>', 'delete a queue with its messages and groups').action((name: string, options: Options) =>
    discard(pathOf(name), options, 'Deleted the queue.'),
  );
}
