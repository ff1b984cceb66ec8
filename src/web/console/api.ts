import type { ShownProblem } from '../../features/admin/shapes.ts';

/** Paths are relative to the page, so the console also works under a reverse proxy's prefix. */
export const GATEWAY_URL = new URL('.', location.href).href.replace(/\/$/, '');
export const API = 'api/v1';
export const ADMIN = `${API}/admin`;

const TIMEOUT_MS = 60_000;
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

function unanswered(method: string): ApiError {
  const changes = method !== 'GET';
  return new ApiError(0, `the gateway does not answer${changes ? ', so this may or may not have been done' : ''}`);
}

/** `?name=value`, without the values that are empty. */
export function queryOf(values: Record<string, string | number | undefined>): string {
  const given = Object.entries(values).flatMap(([name, value = '']) => (value === '' ? [] : [[name, String(value)]]));
  return `?${new URLSearchParams(given)}`;
}

/** A string or Blob is sent as it is, and any other as JSON. */
export async function call<Reply>(method: string, path: string, body?: unknown): Promise<Reply> {
  const abort = new AbortController();
  const timer = setTimeout(() => abort.abort(), TIMEOUT_MS);
  const isJson = typeof body === 'object' && !(body instanceof Blob);
  try {
    const response = await fetch(path, {
      method,
      signal: abort.signal,
      headers: isJson ? { 'Content-Type': 'application/json' } : {},
      body: isJson ? JSON.stringify(body) : (body as string | Blob | undefined),
    });
    const reply = await response.json();
    if (response.ok) return reply;
    throw new ApiError(response.status, reply.error, reply.problems);
  } catch (error) {
    throw error instanceof ApiError ? error : unanswered(method);
  } finally {
    clearTimeout(timer);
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
    request.upload.onprogress = ({ loaded }) => onProgress(loaded);
    request.onloadend = () => {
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
