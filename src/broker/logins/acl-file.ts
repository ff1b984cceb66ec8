import type { TopicRules } from '../shapes.ts';
import { covers, grantProblem, overlaps } from './filters.ts';
import { readLines } from './import-lines.ts';
import { nameProblem } from './names.ts';
import { escapePlaceholders } from './placeholders.ts';

const RIGHTS = new Map<string, (keyof TopicRules)[]>([
  ['read', ['subscribe']],
  ['write', ['publish']],
  ['readwrite', ['publish', 'subscribe']],
  ['deny', ['deny']],
]);
const GRANTS = ['publish', 'subscribe'] as const;

export interface MosquittoAcl {
  readonly anonymous: TopicRules;
  /** Those that have a `user` line. */
  readonly users: ReadonlyMap<string, TopicRules>;
  /** For any other user: the patterns alone. */
  readonly others: TopicRules;
  /** Where the rules here are narrower than Mosquitto's, or may not be what was meant. */
  readonly notes: string[];
}

const noRules = (): TopicRules => ({ publish: [], subscribe: [], deny: [] });

/** Every topic that a pattern can stand for, and perhaps more. A client id may hold slashes. */
const widest = (pattern: string): string => pattern.replace(/[^/]*%[uc].*/, '#');

/**
 * In Mosquitto a user's own `topic` lines outrank `pattern deny`, while here a denial outranks everything. So a denial
 * is left out where it changes nothing in Mosquitto, and noted where it now takes something away.
 */
function withPatterns(own: TopicRules, patterns: TopicRules, narrowed: (pattern: string) => void): TopicRules {
  const denials = patterns.deny.filter((pattern) => {
    const denied = widest(pattern);
    const needed = GRANTS.some(
      (right) =>
        patterns[right].some((grant) => overlaps(widest(grant), denied)) &&
        !own[right].some((grant) => covers(grant, denied)),
    );
    if (needed && GRANTS.some((right) => own[right].some((grant) => overlaps(grant, denied)))) narrowed(pattern);
    return needed;
  });
  const join = (first: string[], second: string[]): string[] => [...new Set([...first, ...second])];
  return {
    publish: join(own.publish, patterns.publish),
    subscribe: join(own.subscribe, patterns.subscribe),
    deny: join(own.deny, denials),
  };
}

/** Reads Mosquitto's `acl_file`. Nobody gets a topic that Mosquitto would refuse them. Throws for any bad line. */
export function parseAclFile(text: string): MosquittoAcl {
  const [anonymous, patterns] = [noRules(), noRules()];
  const users = new Map<string, TopicRules>();
  const notes: string[] = [];
  let section = anonymous;
  readLines('ACL file', text, (line, number) => {
    const [, keyword, rest = ''] = /^(user|topic|pattern)\s+(.*)$/.exec(line) ?? [];
    if (!keyword) return 'expected `user NAME`, `topic [ACCESS] FILTER` or `pattern [ACCESS] FILTER`';
    if (keyword === 'user') {
      section = users.get(rest) ?? noRules();
      users.set(rest, section);
      return nameProblem(rest);
    }
    const [, access = 'readwrite', written = rest] = /^(\S+)\s+(.*)$/.exec(rest) ?? [];
    const rights = RIGHTS.get(access);
    if (!rights) return 'expected read, write, readwrite or deny before the filter';
    if (written.startsWith('$share/')) {
      notes.push(`ACL file, line ${number}: left out, since the rules judge a shared subscription by its topics alone`);
      return undefined;
    }
    let filter = keyword === 'topic' ? escapePlaceholders(written) : written;
    if (filter !== written) notes.push(`ACL file, line ${number}: %u and %c are plain text in a topic line`);
    // The same topics as Mosquitto's `#`. A lone `#` would add `$SYS/`.
    if (filter === '#') filter = '+/#';
    for (const right of rights) (keyword === 'topic' ? section : patterns)[right].push(filter);
    return grantProblem(filter);
  });
  const complete = (who: string, own: TopicRules): TopicRules =>
    withPatterns(own, patterns, (pattern) =>
      notes.push(`\`pattern deny ${pattern}\` now also outranks the topic lines of ${who}`),
    );
  return {
    anonymous: complete('anonymous clients', anonymous),
    users: new Map([...users].map(([name, own]) => [name, complete(`user ${name}`, own)])),
    others: complete('other users', noRules()),
    notes,
  };
}
