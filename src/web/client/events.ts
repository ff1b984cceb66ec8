import { type ServerEvent, ServerEventParser } from '../../core/server-events.ts';

/** The gateway answered with a 4xx status. */
export class RequestRefused extends Error {}

const FIRST_BYTE_MS = 10_000;
/** Silence for this many heartbeat intervals means that the link is dead. */
const PATIENCE = 1.8;

export async function failureOf(response: Response): Promise<Error> {
  const body = (await response.json().catch(() => ({}))) as { error?: string };
  const cause = body.error ?? `the gateway answered ${response.status}`;
  return response.status < 500 ? new RequestRefused(cause) : new Error(cause);
}

/**
 * Reads a stream until it ends, and rejects if it fails, falls silent or is aborted. It uses fetch because an
 * EventSource hides both the status of a refusal and the arrival of a long event's first bytes.
 */
export async function readEvents(
  url: string,
  abort: AbortController,
  take: (event: ServerEvent) => void,
): Promise<void> {
  let patience = FIRST_BYTE_MS;
  const watch = (): ReturnType<typeof setTimeout> =>
    setTimeout(() => abort.abort(new Error('the gateway has gone silent')), patience);
  let silence = watch();
  try {
    const response = await fetch(url, { signal: abort.signal, cache: 'no-store' });
    if (!response.ok || !response.body) throw await failureOf(response);
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    const parser = new ServerEventParser();
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      for (const event of parser.take(chunk.value)) {
        abort.signal.throwIfAborted();
        if (event.event === 'heartbeat') patience = JSON.parse(event.data ?? '').interval_ms * PATIENCE;
        take(event);
      }
      clearTimeout(silence);
      silence = watch();
    }
  } finally {
    clearTimeout(silence);
    abort.abort();
  }
}
