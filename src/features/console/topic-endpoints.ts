import { Message } from '../../core/message.ts';
import { ADMIN } from '../../http/api-paths.ts';
import { type Endpoint, HttpError } from '../../http/endpoint.ts';
import { validated } from '../../http/validated.ts';
import { type Pattern, PatternError, parsePattern } from '../../match/pattern.ts';
import { schemas } from './context.ts';
import type { RecentTopics } from './recent-topics.ts';
import type { PatternVerdict } from './shapes.ts';
import { replyWithTopics } from './topics-reply.ts';

const MAX_LISTED_MATCHES = 20;
/** A costly pattern is tried on fewer topics, and holds up no message for long. */
const MAX_TRIAL_STEPS = 2_000_000;

function compile(text: string): Pattern {
  try {
    return parsePattern(text);
  } catch (error) {
    throw error instanceof PatternError ? new HttpError(400, error.message) : error;
  }
}

function tryPattern(pattern: Pattern, payload: string, topics: RecentTopics): PatternVerdict {
  const test = (text: string): boolean | undefined =>
    pattern.matches(new Message({ subject: '', payload: Buffer.from(text), sequence: 0 }));
  const matches = test(payload) ?? null;
  const subjects: string[] = [];
  for (const { subject, text } of topics.views()) {
    if (subjects.length >= MAX_LISTED_MATCHES || pattern.stepsTaken > MAX_TRIAL_STEPS) break;
    if (text !== undefined && test(text)) subjects.push(subject);
  }
  return { matches, subjects };
}

export function topicEndpoints(topics: () => Promise<RecentTopics>): Endpoint[] {
  return [
    {
      method: 'GET',
      path: `${ADMIN}/topics`,
      access: 'admin',
      summary: 'Each topic seen lately, routed or not, with its latest payload and age.',
      handle: async () => replyWithTopics({}, (await topics()).views()),
    },
    validated({
      method: 'POST',
      path: `${ADMIN}/patterns/test`,
      access: 'admin',
      summary: "Tries a pattern on a payload, and on each topic's latest.",
      schemas: schemas('testPattern'),
      handle: async ({ body }) => ({ json: tryPattern(compile(body.pattern), body.payload, await topics()) }),
    }),
  ];
}
