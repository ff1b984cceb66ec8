import type { Problem } from '../../features/admin/shapes.ts';

/** Paths are relative to the page, so the console also works under a reverse proxy's prefix. */
export const GATEWAY_URL = new URL('.', location.href).href.replace(/\/$/, '');
export const API = 'api/v1';
export const ADMIN = `${API}/admin`;

const TIMEOUT_MS = 60_000;

export class ApiError extends Error {
  /** 0 if there was no answer. */
  readonly status: number;
  readonly problems: Problem[];

  constructor(status: number, message: string, problems: Problem[] = []) {
    super(message);
    this.status = status;
    this.problems = problems;
  }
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
    throw error instanceof ApiError ? error : new ApiError(0, 'the gateway does not answer');
  } finally {
    clearTimeout(timer);
  }
}

export function admin<Reply>(method: string, path: string, body?: unknown): Promise<Reply> {
  return call(method, ADMIN + path, body);
}
