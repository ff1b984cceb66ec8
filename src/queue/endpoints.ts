import { type Endpoint, HttpError, type Request } from '../http/endpoint.ts';
import { schemasIn, validated } from '../http/validated.ts';
import type { QueueCatalog } from './catalog.ts';
import type { Group } from './group.ts';
import { findGroupMessage, listGroupMessages } from './group-messages.ts';
import { queueNameOf } from './names.ts';
import type { Queue } from './queue.ts';
import { describeQueue, QUEUES_PATH } from './status.ts';

const GROUP_PATH = `${QUEUES_PATH}/{queue}/groups/{group}`;
const DEFAULT_PAGE = 100;

const schemas = schemasIn(() => import('./schemas.ts'));

function requireIdle(group: Group): void {
  if (group.members.length === 0) return;
  const names = group.members.map(({ consumer }) => consumer.name).join(', ');
  throw new HttpError(409, `the group "${group.name}" still has members: ${names}`);
}

export function queueEndpoints(catalog: () => QueueCatalog): Endpoint[] {
  const queueOf = ({ params }: Request): Queue => {
    const name = queueNameOf(params.queue ?? '');
    const queue = catalog().find(name);
    if (!queue) throw new HttpError(404, `there is no queue "${name}"`);
    return queue;
  };
  const groupOf = (request: Request): Group => {
    const queue = queueOf(request);
    const group = queue.groups.get(request.params.group ?? '');
    if (!group) throw new HttpError(404, `the queue "${queue.name}" has no group "${request.params.group}"`);
    return group;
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
    validated({
      method: 'DELETE',
      path: `${QUEUES_PATH}/{queue}`,
      access: 'admin',
      summary: 'Deletes a queue that nobody is consuming, with its messages and groups.',
      schemas: schemas('deleteQueue'),
      handle: async ({ query: { end } }, request) => {
        const queue = queueOf(request);
        requireUndeclared(queue);
        if (end !== undefined && end !== queue.log.flushedEnd)
          throw new HttpError(409, `the queue "${queue.name}" has taken new messages meanwhile, so it was kept`);
        for (const group of queue.groups.values()) requireIdle(group);
        const discarded = queue.depth;
        await catalog().delete(queue);
        return { json: { discarded } };
      },
    }),
    validated({
      method: 'DELETE',
      path: `${QUEUES_PATH}/{queue}/messages`,
      access: 'admin',
      summary: 'Discards the messages of a queue, for every group.',
      schemas: schemas('discardMessages'),
      handle: async ({ query }, request) => ({ json: { discarded: await queueOf(request).purge(query.before) } }),
    }),
    validated({
      method: 'DELETE',
      path: GROUP_PATH,
      access: 'admin',
      summary: 'Removes a group that has no members, and discards the messages that only it was waiting for.',
      schemas: schemas('discardMessages'),
      async handle({ query }, request) {
        const [queue, group] = [queueOf(request), groupOf(request)];
        requireUndeclared(queue, group);
        requireIdle(group);
        const { depth } = queue;
        const removed = queue.removeGroup(group);
        // A queue with no group would keep them for the next one.
        const purged = queue.groups.size === 0 ? queue.purge(query.before) : undefined;
        const discarded = depth - queue.depth;
        await Promise.all([removed, purged]);
        return { json: { discarded } };
      },
    }),
    validated({
      method: 'GET',
      path: `${GROUP_PATH}/messages`,
      access: 'admin',
      summary: 'What a group has yet to settle, oldest first: payload, age, attempts and holder.',
      schemas: schemas('listMessages'),
      handle: ({ query: { from = 0, limit = DEFAULT_PAGE } }, request) => ({
        json: listGroupMessages(groupOf(request), from, limit),
      }),
    }),
    {
      method: 'GET',
      path: `${GROUP_PATH}/messages/{offset}`,
      access: 'admin',
      summary: 'One of those messages, with its whole payload.',
      schemas: schemas('getMessage'),
      handle(request) {
        const { offset = '' } = request.params;
        const group = groupOf(request);
        const json = /^\d+$/.test(offset) ? findGroupMessage(group, Number(offset)) : undefined;
        if (!json) throw new HttpError(404, `the group "${group.name}" has no message at offset ${offset}`);
        return { json };
      },
    },
    validated({
      method: 'DELETE',
      path: `${GROUP_PATH}/messages`,
      access: 'admin',
      summary: 'Discards the messages of one group. The group stays, and other groups keep theirs.',
      schemas: schemas('discardMessages'),
      handle: async ({ query }, request) => ({
        json: { discarded: await queueOf(request).clearGroup(groupOf(request), query.before) },
      }),
    }),
  ];
}
