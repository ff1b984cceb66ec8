import { type Endpoint, HttpError, type Request } from '../http/endpoint.ts';
import type { Catalog } from './catalog.ts';
import type { Group } from './group.ts';
import { queueNameOf } from './names.ts';
import type { Queue } from './queue.ts';
import { describeQueue, QUEUES_PATH } from './status.ts';

function requireIdle(group: Group): void {
  if (group.members.length === 0) return;
  const names = group.members.map(({ consumer }) => consumer.name).join(', ');
  throw new HttpError(409, `the group "${group.name}" still has members: ${names}`);
}

export function queueEndpoints(catalog: () => Catalog): Endpoint[] {
  const queueOf = ({ params }: Request): Queue => {
    const name = queueNameOf(params.queue ?? '');
    const queue = catalog().find(name);
    if (!queue) throw new HttpError(404, `there is no queue "${name}"`);
    return queue;
  };
  const requireUndeclared = (queue: Queue, group?: Group): void => {
    if (!catalog().declares(queue.name, group?.name)) return;
    throw new HttpError(409, `"${(group ?? queue).name}" is in queues.declare: take it out of the config first`);
  };

  return [
    {
      method: 'GET',
      path: QUEUES_PATH,
      access: 'admin',
      summary: 'Every queue, with its depth and the lag and members of its groups.',
      handle: () => {
        const queues = catalog().all().map(describeQueue);
        return { json: { queues: queues.sort((a, b) => a.name.localeCompare(b.name)) } };
      },
    },
    {
      method: 'GET',
      path: `${QUEUES_PATH}/{queue}`,
      access: 'admin',
      summary: 'One queue. Write a slash in its name as %2F.',
      handle: (request) => ({ json: describeQueue(queueOf(request)) }),
    },
    {
      method: 'DELETE',
      path: `${QUEUES_PATH}/{queue}`,
      access: 'admin',
      summary: 'Deletes a queue that nobody is consuming, with its messages and groups.',
      handle: async (request) => {
        const queue = queueOf(request);
        requireUndeclared(queue);
        for (const group of queue.groups.values()) requireIdle(group);
        const discarded = queue.depth;
        await catalog().delete(queue);
        return { json: { discarded } };
      },
    },
    {
      method: 'DELETE',
      path: `${QUEUES_PATH}/{queue}/messages`,
      access: 'admin',
      summary: 'Discards the messages of a queue, for every group.',
      handle: async (request) => ({ json: { discarded: await queueOf(request).purge() } }),
    },
    {
      method: 'DELETE',
      path: `${QUEUES_PATH}/{queue}/groups/{group}`,
      access: 'admin',
      summary: 'Removes a group that has no members, and frees the messages that only it was waiting for.',
      handle: async (request) => {
        const queue = queueOf(request);
        const group = queue.groups.get(request.params.group ?? '');
        if (!group) throw new HttpError(404, `the queue "${queue.name}" has no group "${request.params.group}"`);
        requireUndeclared(queue, group);
        requireIdle(group);
        const before = queue.depth;
        const removed = queue.removeGroup(group);
        const discarded = before - queue.depth;
        await removed;
        return { json: { discarded } };
      },
    },
  ];
}
