import type { Command } from 'commander';
import { formatBytes, printable } from '../core/display.ts';
import { QUEUES_PATH, type QueueStatus } from '../queue/status.ts';
import { AdminClient, type GatewayOptions, withGatewayOptions } from './admin-client.ts';
import { JSON_FLAG, print, table } from './output.ts';

type Options = GatewayOptions & { json?: boolean };

const pathOf = (queue: string): string => `${QUEUES_PATH}/${encodeURIComponent(queue)}`;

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
    path,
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
  command('remove-group <queue> <group>', 'remove an abandoned group, so that messages stop waiting for it').action(
    (name: string, group: string, options: Options) =>
      discard(`${pathOf(name)}/groups/${encodeURIComponent(group)}`, options, 'Removed the group.'),
  );
  command('purge <queue>', 'discard the messages of a queue, for every group').action(
    (name: string, options: Options) => discard(`${pathOf(name)}/messages`, options, 'Purged the queue.'),
  );
  command('delete <queue>', 'delete a queue with its messages and groups').action((name: string, options: Options) =>
    discard(pathOf(name), options, 'Deleted the queue.'),
  );
}
