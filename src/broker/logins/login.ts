import { matchesTopic } from '../../match/topic.ts';

const RESERVED = '$SYS/';

/** What a connection may do. */
export interface Login {
  /** Undefined for an anonymous client. */
  readonly name: string | undefined;
  mayPublish(topic: string): boolean;
  maySubscribe(filter: string): boolean;
}

export const ANONYMOUS: Login = {
  name: undefined,
  mayPublish: (topic) => !topic.startsWith(RESERVED),
  maySubscribe: () => true,
};

/** Whether every topic that `wanted` matches is also matched by `granted`. */
export function covers(granted: string, wanted: string): boolean {
  if (wanted.startsWith('$') && /^[+#]/.test(granted)) return false;
  // `#` alone is `+/#`: no topic has fewer than one level.
  const levels = wanted === '#' ? ['+', '#'] : wanted.split('/');
  const grants = granted.split('/');
  for (const [index, grant] of grants.entries()) {
    if (grant === '#') return true;
    const level = levels[index];
    if (level === undefined || level === '#' || (grant !== '+' && grant !== level)) return false;
  }
  return levels.length === grants.length;
}

export class UserLogin implements Login {
  readonly name: string;
  #publish: readonly string[];
  #subscribe: readonly string[];

  constructor(user: { name: string; publish: readonly string[]; subscribe: readonly string[] }) {
    this.name = user.name;
    this.#publish = user.publish;
    this.#subscribe = user.subscribe;
  }

  mayPublish(topic: string): boolean {
    for (const filter of this.#publish) if (matchesTopic(filter, topic)) return !topic.startsWith(RESERVED);
    return false;
  }

  maySubscribe(filter: string): boolean {
    return this.#subscribe.some((granted) => covers(granted, filter));
  }

  /** Takes effect at once, though the connections take a moment to close. */
  revoke(): void {
    this.#publish = [];
    this.#subscribe = [];
  }
}
