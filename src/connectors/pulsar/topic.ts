export interface PulsarTopic {
  /** In full, such as `persistent://public/default/readings`. */
  readonly name: string;
  /** As the WebSocket API wants it in a URL. */
  readonly path: string;
}

const TOPIC = /^(?:(persistent|non-persistent):\/\/(?=.*\/))?(?:([-=:.\w]+)\/([-=:.\w]+)\/)?([^/\\\p{C}]+)$/u;
const MAX_TOPIC_LENGTH = 1024;

export const TOPIC_HINT = `expected NAME, TENANT/NAMESPACE/NAME or persistent://TENANT/NAMESPACE/NAME, of up to ${MAX_TOPIC_LENGTH} characters`;

/** `.` and `..` would change the URL's path, however they are escaped. */
function isPathSegment(text: string): boolean {
  return !/^(\.{1,2}|\s*)$/.test(text);
}

/** Undefined if the text is no topic name. Short names are completed as Pulsar's own clients do it. */
export function parseTopic(text: string): PulsarTopic | undefined {
  const match = text.length <= MAX_TOPIC_LENGTH && TOPIC.exec(text);
  if (!match) return undefined;
  const [, domain = 'persistent', tenant = 'public', namespace = 'default', local = ''] = match;
  if (![tenant, namespace, local].every(isPathSegment)) return undefined;
  return {
    name: `${domain}://${tenant}/${namespace}/${local}`,
    path: `${domain}/${tenant}/${namespace}/${encodeURIComponent(local)}`,
  };
}
