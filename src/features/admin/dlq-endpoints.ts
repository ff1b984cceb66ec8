import { Readable } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import { OperatorError } from '../../core/errors.ts';
import { MAX_DEAD_LETTER_IDS } from '../../core/limits.ts';
import { ADMIN, download } from '../../http/api-paths.ts';
import { type Endpoint, HttpError, type Reply } from '../../http/endpoint.ts';
import { validated } from '../../http/validated.ts';
import { maskSecrets } from '../../platform/log.ts';
import type { DeadLetter } from '../../store/dead-letters.ts';
import { type AdminServices, schemas } from './context.ts';
import type { DeadLetterPage, DeadLetterSummary, DeadLetterView, RedriveResult } from './shapes.ts';

export const DLQ = `${ADMIN}/dlq`;
const EXPORT_CHUNK_LENGTH = 64 << 10;

/** Field by field, since spreading the stored object took most of an export's time. */
function view(letter: DeadLetter, withContent: boolean): DeadLetterView {
  const { message } = letter;
  const reason = maskSecrets(letter.reason);
  return {
    id: letter.id,
    route_id: letter.route_id,
    binding_id: letter.binding_id,
    sender_id: letter.sender_id,
    source_id: letter.source_id,
    address: letter.address,
    category: letter.category,
    error_code: letter.error_code,
    reason,
    attempts: letter.attempts,
    extra_info: letter.extra_info,
    message_id: message.id,
    correlation_id: message.headers['correlation-id'] ?? message.id,
    subject: message.subject,
    last_error: reason,
    failed_at: new Date(letter.failed_at).toISOString(),
    received_at: new Date(message.receivedAt).toISOString(),
    redrive_mode: letter.category === 'outage' ? 'auto' : 'manual',
    payload_bytes: message.payload.length,
    headers: withContent ? message.headers : undefined,
    payload: withContent ? message.payload.toString('base64') : undefined,
  };
}

const summary = (letter: DeadLetter): DeadLetterView => view(letter, false);
const whole = (letter: DeadLetter): DeadLetterView => view(letter, true);

export function withoutSecrets<Result extends RedriveResult>(result: Result): Result {
  return { ...result, errors: result.errors.map(({ id, error }) => ({ id, error: maskSecrets(error) })) };
}

async function* jsonLines(letters: AsyncIterable<DeadLetter>): AsyncGenerator<Buffer> {
  let chunk = '';
  for await (const letter of letters) {
    chunk += `${JSON.stringify(whole(letter))}\n`;
    if (chunk.length < EXPORT_CHUNK_LENGTH) continue;
    yield Buffer.from(chunk);
    chunk = '';
    // A quick reader never pushes back, and streams must get their turn.
    await setImmediate();
  }
  if (chunk) yield Buffer.from(chunk);
}

/** GoBridge's dead-letter paths, and a few more. */
export function dlqEndpoints({ deadLetters, pipeline, store }: AdminServices): Endpoint[] {
  const deleted = async (removal: Promise<number>): Promise<Reply> => ({ json: { deleted: await removal } });
  return [
    {
      method: 'GET',
      path: DLQ,
      access: 'admin',
      summary: 'How many dead letters there are.',
      schemas: schemas('countLetters'),
      handle: () => ({
        json: { configured: true, count: deadLetters.count, count_capped: false, bytes: deadLetters.bytes },
      }),
    },
    validated({
      method: 'GET',
      path: `${DLQ}/summary`,
      access: 'admin',
      summary: 'How many dead letters match, by route, sender and code.',
      schemas: schemas('summarizeLetters'),
      async handle({ query }) {
        const through = query.through ?? deadLetters.lastId;
        await store.settle();
        const kinds = deadLetters.tally({ ...query, through });
        const count = kinds.reduce((total, kind) => total + kind.count, 0);
        return { json: { count, through: count > 0 ? through : '0', kinds } satisfies DeadLetterSummary };
      },
    }),
    validated({
      method: 'GET',
      path: `${DLQ}/messages`,
      access: 'admin',
      summary: 'A page of dead letters, oldest first, without payloads.',
      schemas: schemas('listLetters'),
      async handle({ query: { limit, offset, ...filter } }) {
        const { entries, has_more } = await deadLetters.list(filter, { limit, offset }, summary);
        return { json: { messages: entries, limit, offset, has_more } satisfies DeadLetterPage };
      },
    }),
    {
      method: 'GET',
      path: `${DLQ}/messages/{id}`,
      access: 'admin',
      summary: 'One dead letter, with its payload in base64.',
      schemas: schemas('getLetter'),
      handle({ params: { id = '' } }) {
        const letter = deadLetters.get(id);
        if (!letter) throw new HttpError(404, `there is no dead letter ${id}`);
        return { json: whole(letter) };
      },
    },
    validated({
      method: 'GET',
      path: `${DLQ}/export`,
      access: 'admin',
      summary: 'Dead letters with their payloads, as JSON lines.',
      schemas: schemas('exportLetters'),
      handle({ query }) {
        const lines = jsonLines(deadLetters.scan(query));
        return download('dead-letters.jsonl', 'application/x-ndjson', Readable.from(lines, { objectMode: false }));
      },
    }),
    validated({
      method: 'POST',
      path: `${DLQ}/redrive`,
      access: 'admin',
      summary: `Sends at most ${MAX_DEAD_LETTER_IDS} again and deletes each once delivered; 207 if any fails.`,
      schemas: schemas('redriveLetters'),
      async handle({ body }) {
        const result = withoutSecrets(await pipeline.redrive(body.ids, body.to_route));
        return { status: result.failed > 0 ? 207 : 200, json: result };
      },
    }),
    validated({
      method: 'POST',
      path: `${DLQ}/delete`,
      access: 'admin',
      summary: `Deletes at most ${MAX_DEAD_LETTER_IDS}.`,
      schemas: schemas('deleteLetters'),
      handle: ({ body }) => deleted(deadLetters.remove(body.ids)),
    }),
    validated({
      method: 'POST',
      path: `${DLQ}/delete-by-filter`,
      access: 'admin',
      summary: 'Deletes what matches the filter in the body; an empty one needs {confirm_delete_all: true}.',
      schemas: schemas('deleteMatching'),
      handle({ body: { confirm_delete_all, ...filter } }) {
        if (Object.values(filter).every((value) => value === undefined) && !confirm_delete_all) {
          throw new HttpError(400, 'an empty filter deletes everything; confirm with "confirm_delete_all": true');
        }
        return deleted(deadLetters.removeMatching(filter));
      },
    }),
    validated({
      method: 'POST',
      path: `${DLQ}/purge`,
      access: 'admin',
      summary: 'Deletes every dead letter, or every one up to `through`.',
      schemas: schemas('purgeLetters'),
      handle: ({ body: { through } }) => deleted(deadLetters.removeMatching({ through })),
    }),
    validated({
      method: 'POST',
      path: `${DLQ}/collect`,
      access: 'admin',
      summary: 'Makes dead letters of the outbox of a sender that the config no longer has.',
      schemas: schemas('collectLetters'),
      async handle({ body }) {
        const collected = await pipeline.abandon(body.sender_id).catch((error) => {
          throw error instanceof OperatorError ? new HttpError(409, error.message) : error;
        });
        return { json: { collected } };
      },
    }),
  ];
}
