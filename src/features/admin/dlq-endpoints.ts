import { Readable } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import type { Gateway } from '../../app/gateway.ts';
import { ADMIN, download } from '../../http/api-paths.ts';
import { type Endpoint, HttpError, type Reply, type Request } from '../../http/endpoint.ts';
import { type Fields, jsonFields, onlyKnown } from '../../http/request-body.ts';
import { maskSecrets } from '../../platform/log.ts';
import type { DeadLetter } from '../../store/dead-letters.ts';
import { FILTER_FIELDS, MAX_IDS, PAGE_FIELDS, parseFilter, parseIds, parsePage } from './dlq-request.ts';
import type { DeadLetterPage, DeadLetterView, RedriveResult } from './shapes.ts';

const DLQ = `${ADMIN}/dlq`;
const EXPORT_CHUNK_LENGTH = 64 << 10;
const REDRIVE_BYTES = 8 << 20;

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

/** In runs whose payloads a small box can hold at once. */
async function redrive(gateway: Gateway, ids: readonly string[]): Promise<RedriveResult> {
  const results: RedriveResult[] = [];
  let [start, bytes] = [0, 0];
  for (const [index, id] of ids.entries()) {
    bytes += gateway.deadLetters.get(id)?.message.payload.length ?? 0;
    if (bytes < REDRIVE_BYTES && index < ids.length - 1) continue;
    results.push(await gateway.redrive(ids.slice(start, index + 1)));
    [start, bytes] = [index + 1, 0];
  }
  const errors = results.flatMap((result) => result.errors);
  return { redriven: ids.length - errors.length, failed: errors.length, errors };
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

function queryFields({ query }: Request, known: object): Fields {
  return onlyKnown(Object.fromEntries(query), Object.keys(known));
}

/** GoBridge's dead-letter paths, and an export. */
export function dlqEndpoints(gateway: Gateway): Endpoint[] {
  const { deadLetters } = gateway;
  const listFields = { ...FILTER_FIELDS, ...PAGE_FIELDS };
  const deleted = async (removal: Promise<number>): Promise<Reply> => ({ json: { deleted: await removal } });
  return [
    {
      method: 'GET',
      path: DLQ,
      access: 'admin',
      summary: 'How many dead letters there are.',
      handle: () => ({
        json: { configured: true, count: deadLetters.count, count_capped: false, bytes: deadLetters.bytes },
      }),
    },
    {
      method: 'GET',
      path: `${DLQ}/messages`,
      access: 'admin',
      summary: 'A page of dead letters, oldest first, without payloads.',
      query: listFields,
      async handle(request) {
        const fields = queryFields(request, listFields);
        const page = parsePage(fields);
        const { entries, has_more } = await deadLetters.list(parseFilter(fields), page, summary);
        return { json: { messages: entries, ...page, has_more } satisfies DeadLetterPage };
      },
    },
    {
      method: 'GET',
      path: `${DLQ}/messages/{id}`,
      access: 'admin',
      summary: 'One dead letter, with its payload in base64.',
      handle({ params: { id = '' } }) {
        const letter = deadLetters.get(id);
        if (!letter) throw new HttpError(404, `there is no dead letter ${id}`);
        return { json: whole(letter) };
      },
    },
    {
      method: 'GET',
      path: `${DLQ}/export`,
      access: 'admin',
      summary: 'Dead letters with their payloads, as JSON lines.',
      query: FILTER_FIELDS,
      handle(request) {
        const lines = jsonLines(deadLetters.scan(parseFilter(queryFields(request, FILTER_FIELDS))));
        return download('dead-letters.jsonl', 'application/x-ndjson', Readable.from(lines, { objectMode: false }));
      },
    },
    {
      method: 'POST',
      path: `${DLQ}/redrive`,
      access: 'admin',
      summary: `Sends {ids} (at most ${MAX_IDS}) again and deletes each once delivered; 207 if any fails.`,
      async handle(request) {
        const result = await redrive(gateway, parseIds(jsonFields(request, ['ids'])));
        return { status: result.failed > 0 ? 207 : 200, json: result };
      },
    },
    {
      method: 'POST',
      path: `${DLQ}/delete`,
      access: 'admin',
      summary: `Deletes {ids} (at most ${MAX_IDS}).`,
      handle: (request) => deleted(deadLetters.remove(parseIds(jsonFields(request, ['ids'])))),
    },
    {
      method: 'POST',
      path: `${DLQ}/delete-by-filter`,
      access: 'admin',
      summary: 'Deletes what matches the filter in the body; an empty one needs {confirm_delete_all: true}.',
      handle(request) {
        const fields = jsonFields(request, [...Object.keys(FILTER_FIELDS), 'confirm_delete_all']);
        const filter = parseFilter(fields);
        if (Object.values(filter).every((value) => value === undefined) && fields.confirm_delete_all !== true) {
          throw new HttpError(400, 'an empty filter deletes everything; confirm with "confirm_delete_all": true');
        }
        return deleted(deadLetters.removeMatching(filter));
      },
    },
    {
      method: 'POST',
      path: `${DLQ}/purge`,
      access: 'admin',
      summary: 'Deletes every dead letter; needs {confirm_purge_all: true}.',
      handle(request) {
        if (jsonFields(request, ['confirm_purge_all']).confirm_purge_all !== true) {
          throw new HttpError(400, 'this deletes everything; confirm with "confirm_purge_all": true');
        }
        return deleted(deadLetters.removeMatching({}));
      },
    },
  ];
}
