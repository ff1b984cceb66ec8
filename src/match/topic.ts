const MAX_TEXT_BYTES = 65_535;
/** Mosquitto hangs up on a deeper topic, and may be a subscriber here or the far end of an uplink. */
const MAX_TOPIC_LEVELS = 200;
const MAX_FILTER_LEVELS = 128;
const SLASH = 0x2f;
const PLUS = 0x2b;
const HASH = 0x23;
const DOLLAR = 0x24;
const FORBIDDEN = /[\p{Cc}\p{Cs}\p{Noncharacter_Code_Point}]/u;
const LAST_CONTROL = 0x9f;

const encoder = new TextEncoder();

/**
 * Why this cannot be an MQTT string, or undefined if it can. A client may hang up on these characters (MQTT 5, section
 * 1.5.4), and libmosquitto does: one such retained message would keep it reconnecting for ever.
 */
export function mqttTextProblem(text: string): string | undefined {
  const code = FORBIDDEN.exec(text)?.[0].codePointAt(0);
  if (code !== undefined) {
    const kind = code <= LAST_CONTROL ? 'control character' : 'invalid character';
    return `it contains the ${kind} U+${code.toString(16).toUpperCase().padStart(4, '0')}`;
  }
  if (text.length * 3 > MAX_TEXT_BYTES && encoder.encode(text).length > MAX_TEXT_BYTES) {
    return `it is longer than ${MAX_TEXT_BYTES} bytes`;
  }
  return undefined;
}

function textProblem(text: string): string | undefined {
  return text === '' ? 'it is empty' : mqttTextProblem(text);
}

/** Why a message cannot be published to this MQTT topic, or undefined if it can. */
export function topicNameProblem(topic: string): string | undefined {
  if (topic.length >= MAX_TOPIC_LEVELS && topic.split('/').length > MAX_TOPIC_LEVELS) {
    return `it has more than ${MAX_TOPIC_LEVELS} levels`;
  }
  return textProblem(topic) ?? (/[+#]/.test(topic) ? 'it contains a wildcard (+ or #)' : undefined);
}

/** Why this is not an MQTT topic filter, or undefined if it is one. */
export function topicFilterProblem(filter: string): string | undefined {
  const problem = textProblem(filter);
  if (problem) return problem;
  const levels = filter.split('/');
  if (levels.length > MAX_FILTER_LEVELS) return `it has more than ${MAX_FILTER_LEVELS} levels`;
  for (const [index, level] of levels.entries()) {
    if (level.includes('#') && (level !== '#' || index < levels.length - 1)) return '# must be the whole last level';
    if (level.includes('+') && level !== '+') return '+ must be a whole level';
  }
  return undefined;
}

function levelEnd(topic: string, start: number): number {
  const slash = topic.indexOf('/', start);
  return slash < 0 ? topic.length : slash;
}

/** The filter must be valid. As in MQTT 4.7, `a/#` matches `a`, and a leading wildcard skips topics that start with `$`. */
export function matchesTopic(filter: string, topic: string): boolean {
  const reserved = topic.charCodeAt(0) === DOLLAR;
  let at = 0;
  for (let index = 0; index < filter.length; index++) {
    const code = filter.charCodeAt(index);
    if (code === HASH || code === PLUS) {
      if (index === 0 && reserved) return false;
      if (code === HASH) return true;
      at = levelEnd(topic, at);
    } else if (at === topic.length) {
      return code === SLASH && filter.charCodeAt(index + 1) === HASH;
    } else if (code !== topic.charCodeAt(at++)) {
      return false;
    }
  }
  return at === topic.length;
}

class Level<T> {
  readonly values = new Set<T>();
  named: Map<string, Level<T>> | undefined;
  /** The children under `+` and `#`, kept apart so that a subject with such a level cannot reach them by name. */
  one: Level<T> | undefined;
  rest: Level<T> | undefined;

  get empty(): boolean {
    return this.values.size === 0 && !this.named?.size && !this.one && !this.rest;
  }

  child(name: string): Level<T> | undefined {
    if (name === '+') return this.one;
    return name === '#' ? this.rest : this.named?.get(name);
  }

  setChild(name: string, child: Level<T> | undefined): void {
    if (name === '+') this.one = child;
    else if (name === '#') this.rest = child;
    else if (child) this.named = (this.named ?? new Map()).set(name, child);
    else this.named?.delete(name);
  }
}

/** Values filed under topic filters. Finding those for a topic takes time by its levels, not by the number of filters. */
export class TopicTree<T> {
  readonly #root = new Level<T>();

  get empty(): boolean {
    return this.#root.empty;
  }

  add(filter: string, value: T): void {
    let level = this.#root;
    for (const name of filter.split('/')) {
      const child = level.child(name) ?? new Level<T>();
      level.setChild(name, child);
      level = child;
    }
    level.values.add(value);
  }

  remove(filter: string, value: T): void {
    prune(this.#root, filter.split('/'), value);
  }

  /** Visits a value once for each of its filters that matches. */
  forEachMatch(topic: string, visit: (value: T) => void): void {
    walk(this.#root, topic, 0, visit);
  }

  /** Each matching value once. */
  match(topic: string): T[] {
    const found = new Set<T>();
    this.forEachMatch(topic, (value) => found.add(value));
    return [...found];
  }
}

function prune<T>(level: Level<T>, [name, ...deeper]: string[], value: T): void {
  if (name === undefined) {
    level.values.delete(value);
    return;
  }
  const child = level.child(name);
  if (!child) return;
  prune(child, deeper, value);
  if (child.empty) level.setChild(name, undefined);
}

function walk<T>(level: Level<T>, topic: string, start: number, visit: (value: T) => void): void {
  const wild = start > 0 || topic.charCodeAt(0) !== DOLLAR;
  if (wild && level.rest) for (const value of level.rest.values) visit(value);
  if (start > topic.length) {
    for (const value of level.values) visit(value);
    return;
  }
  const end = levelEnd(topic, start);
  const named = level.named?.get(topic.slice(start, end));
  if (named) walk(named, topic, end + 1, visit);
  if (wild && level.one) walk(level.one, topic, end + 1, visit);
}
