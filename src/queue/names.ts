import { QUEUE_PREFIX } from '../broker/queue-hook.ts';

export { QUEUE_PREFIX };

/** The group of an AMQP consumer that names none, so that ordinary workers share one queue's jobs. */
export const DEFAULT_GROUP = 'default';

/** With its prefix, a name has to fit an AMQP 0.9.1 short string. */
const MAX_NAME_BYTES = 200;

function labelProblem(kind: string, name: string): string | undefined {
  if (name === '') return `a ${kind} name cannot be empty`;
  if (Buffer.byteLength(name) > MAX_NAME_BYTES) return `a ${kind} name has at most ${MAX_NAME_BYTES} bytes`;
  if (/[\p{Cc}\p{Cs}]/u.test(name)) return `a ${kind} name cannot hold control characters`;
  return undefined;
}

export function queueNameProblem(name: string): string | undefined {
  const problem = labelProblem('queue', name);
  if (problem) return problem;
  if (/[+#]/.test(name)) return `the queue name "${name}" cannot hold the wildcards + and #`;
  if (/(^|\/)\$/.test(name)) return `no level of the queue name "${name}" can start with $`;
  return undefined;
}

/** AMQP keeps these names for the server. Clients that used one as a queue would take each other's messages. */
export function reservedNameProblem(name: string): string | undefined {
  return name.startsWith('amq.') ? `the queue name "${name}" is reserved, like all that start with "amq."` : undefined;
}

export function groupNameProblem(name: string): string | undefined {
  return labelProblem('group', name);
}

/** Outside MQTT the prefix is optional: `$queue/jobs` and `jobs` are one queue. */
export function queueNameOf(address: string): string {
  return address.startsWith(QUEUE_PREFIX) ? address.slice(QUEUE_PREFIX.length) : address;
}
