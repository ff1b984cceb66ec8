import type { ShownProblem } from '../../features/admin/shapes.ts';

/** Paths are relative to the page, so the console also works under a reverse proxy's prefix. */
export const GATEWAY_URL = new URL('.', location.href).href.replace(/\/$/, '');
export const API = 'api/v1';
export const ADMIN = `${API}/admin`;

/** How long an answer may stay silent. Reads that hang would use up the browser's six connections, so they end sooner. */
const PATIENCE_MS = { read: 15_000, write: 60_000 };
const CHECK_MS = 600_000;
const RESTART_MS = 180_000;
const RESTART_POLL_MS = 500;

export class ApiError extends Error {
  /** 0 if there was no answer. */
  readonly status: number;
  readonly problems: ShownProblem[];

  constructor(status: number, message: string, problems: ShownProblem[] = []) {
    super(message);
    this.status = status;
    this.problems = problems;
  }
}

/** The gateway is away, starting or stopping, so the same request may work in a moment. */
export const isPassing = ({ status }: ApiError): boolean => status === 0 || status >= 500;

function unanswered(method: string): ApiError {
  const changes = method !== 'GET';
  return new ApiError(0, `the gateway does not answer${changes ? ', so this may or may not have been done' : ''}`);
}

/** `?name=value`, without the values that are empty. */
export function queryOf(values: Record<string, string | number | undefined>): string {
  const given = Object.entries(values).flatMap(([name, value = '']) => (value === '' ? [] : [[name, String(value)]]));
  return `?${new URLSearchParams(given)}`;
}

/** Calls `giveUp` once `heard` has not been called for this long. */
function watchSilence(patienceMs: number, giveUp: () => void): { heard(): void; end(): void } {
  let timer = setTimeout(giveUp, patienceMs);
  const end = (): void => clearTimeout(timer);
  const heard = (): void => {
    end();
    timer = setTimeout(giveUp, patienceMs);
  };
  return { heard, end };
}

/** A string or Blob is sent as it is, and any other as JSON. A long answer on a slow link takes as long as it takes. */
export async function call<Reply>(
  method: string,
  path: string,
  body?: unknown,
  abort = new AbortController(),
): Promise<Reply> {
  const silence = watchSilence(method === 'GET' ? PATIENCE_MS.read : PATIENCE_MS.write, () => abort.abort());
  const watched = new TransformStream({
    transform(chunk, next) {
      silence.heard();
      next.enqueue(chunk);
    },
  });
  const isJson = typeof body === 'object' && !(body instanceof Blob);
  try {
    const response = await fetch(path, {
      method,
      signal: abort.signal,
      headers: isJson ? { 'Content-Type': 'application/json' } : {},
      body: isJson ? JSON.stringify(body) : (body as string | Blob | undefined),
    });
    const reply = await new Response(response.body?.pipeThrough(watched)).json();
    if (response.ok) return reply;
    throw new ApiError(response.status, reply.error, reply.problems);
  } catch (error) {
    throw error instanceof ApiError ? error : unanswered(method);
  } finally {
    silence.end();
  }
}

export function admin<Reply>(method: string, path: string, body?: unknown): Promise<Reply> {
  return call(method, ADMIN + path, body);
}

/** POSTs a file of any size, which takes as long as it takes. Only an XMLHttpRequest tells how far it has got. */
export function upload<Reply>(path: string, file: Blob, onProgress: (sent: number) => void): Promise<Reply> {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.responseType = 'json';
    const silence = watchSilence(PATIENCE_MS.write, () => request.abort());
    request.upload.onprogress = ({ loaded }) => {
      silence.heard();
      onProgress(loaded);
    };
    // Checking a large file takes the gateway a while, but not for ever.
    request.upload.onload = () => {
      silence.end();
      setTimeout(() => request.abort(), CHECK_MS);
    };
    request.onloadend = () => {
      silence.end();
      const { status, response } = request;
      if (!response) reject(unanswered('POST'));
      else if (status < 300) resolve(response);
      else reject(new ApiError(status, response.error));
    };
    request.open('POST', path);
    request.send(file);
  });
}

/** Asks until the gateway is back, as `isBack` tells. Rejects if it has ended this login, or stays away. */
export async function afterRestart(isBack: () => Promise<boolean>): Promise<void> {
  for (const until = performance.now() + RESTART_MS; performance.now() < until; ) {
    if (await isBack().catch((error: ApiError) => error.status === 401 && Promise.reject(error))) return;
    await new Promise((resolve) => setTimeout(resolve, RESTART_POLL_MS));
  }
  throw new ApiError(0, 'the gateway has not come back at this address');
}
