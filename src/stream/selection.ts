import { parseDuration } from '../core/duration.ts';
import { parseJson } from '../core/json.ts';
import type { Message } from '../core/message.ts';
import { HttpError } from '../http/endpoint.ts';
import { isRecord } from '../match/path.ts';
import { type Pattern, PatternError, parsePattern } from '../match/pattern.ts';
import { matchesTopic, topicFilterProblem } from '../match/topic.ts';

const MAX_TOPICS = 128;
const MAX_THROTTLE_MS = 24 * 3_600_000;
const MAX_GROUP_LENGTH = 128;

/** Which messages a reader asked for, and how. */
export interface ReaderSelection {
  /** Equal for readers that get the same bytes. */
  readonly key: string;
  /** Empty for every subject. */
  readonly topics: readonly string[];
  readonly pattern: Pattern | undefined;
  /** 0 for none. */
  readonly throttleMs: number;
  readonly group: string | undefined;
}

const bad = (parameter: string, cause: string): HttpError => new HttpError(400, `${parameter}: ${cause}`);

function single(query: URLSearchParams, name: string): string | undefined {
  const [value, another] = query.getAll(name);
  if (another !== undefined) throw bad(name, 'it may be given only once');
  return value;
}

export function parseFlag(query: URLSearchParams, name: string): boolean {
  const value = single(query, name)?.toLowerCase() ?? '0';
  if (!['', '1', 'true', '0', 'false'].includes(value)) throw bad(name, 'expected 1 or 0');
  return value !== '0' && value !== 'false';
}

function parseTopics(query: URLSearchParams): string[] {
  // A `+` typed into a URL arrives as a space.
  const topics = new Set(query.getAll('topic').map((topic) => topic.replace(/(?<=^|\/) (?=\/|$)/g, '+')));
  if (topics.size > MAX_TOPICS) throw bad('topic', `at most ${MAX_TOPICS} filters are allowed`);
  for (const topic of topics) {
    const problem = topicFilterProblem(topic);
    if (problem) throw bad('topic', `"${topic.slice(0, 200)}" is not a topic filter: ${problem}`);
  }
  return [...topics].sort();
}

function parseThrottle(text: string | undefined): number {
  const milliseconds = text === undefined || text === '0' ? 0 : parseDuration(text);
  if (milliseconds === undefined) throw bad('throttle', 'expected a duration with a unit, such as 500ms or 2s');
  if (milliseconds > MAX_THROTTLE_MS) throw bad('throttle', 'it may be at most 24h');
  return milliseconds;
}

function compile(text: string): Pattern {
  try {
    return parsePattern(text);
  } catch (error) {
    throw error instanceof PatternError ? bad('q', error.message) : error;
  }
}

/** The same for patterns that differ only in spacing and the order of their keys. */
function canonical(json: unknown): string {
  if (Array.isArray(json)) return `[${json.map(canonical)}]`;
  if (!isRecord(json)) return typeof json === 'string' ? JSON.stringify(json) : String(json);
  const members = Object.entries(json).map(([name, value]) => `${JSON.stringify(name)}:${canonical(value)}`);
  return `{${members.sort()}}`;
}

/** Throws a 400 that names the parameter and the cause. */
export function parseSelection(query: URLSearchParams): ReaderSelection {
  const topics = parseTopics(query);
  const throttleMs = parseThrottle(single(query, 'throttle'));
  const group = single(query, 'group');
  if (group !== undefined && (group === '' || group.length > MAX_GROUP_LENGTH)) {
    throw bad('group', `expected a name of 1 to ${MAX_GROUP_LENGTH} characters`);
  }
  const text = single(query, 'q') ?? '{}';
  const pattern = compile(text);
  const patternKey = canonical(parseJson(text));
  const key = JSON.stringify([topics, patternKey, throttleMs, group]);
  return { key, topics, pattern: patternKey === '{}' ? undefined : pattern, throttleMs, group };
}

/** Undefined if the pattern gave up on this message. */
export function selects({ topics, pattern }: ReaderSelection, message: Message): boolean | undefined {
  if (topics.length > 0 && !topics.some((filter) => matchesTopic(filter, message.subject))) return false;
  return pattern ? pattern.matches(message) : true;
}
