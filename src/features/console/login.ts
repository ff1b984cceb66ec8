import { randomBytes } from 'node:crypto';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { type Authenticator, includesKey } from '../../http/access.ts';
import { type Endpoint, HttpError, type Reply, type Request } from '../../http/endpoint.ts';
import { validated } from '../../http/validated.ts';
import { tryReadFile } from '../../platform/files.ts';
import { type ConsoleServices, schemas } from './context.ts';
import { SESSION_MS, Sessions } from './sessions.ts';
import type { LoginReply } from './shapes.ts';

const SESSION_PATH = '/api/v1/session';
const CODE_FILE = 'login-code';
/** Anything shorter is what a power cut left of the file. */
const SHORTEST_CODE = 12;
const LINK_MS = 3_600_000;
const RETRY_MS = 600_000;
const COOKIE_TOKEN = /(?:^|; *)edgebridge_\d*=([\w-]+)/g;
const MAX_FAILURES = 10;
const FAILURE_WINDOW_MS = 60_000;
const MAX_FAILING_ADDRESSES = 1024;

/** People retype a code from a screen. */
const normalizeCode = (code: string): string => code.replace(/[\s-]/g, '').toUpperCase();
const tokensIn = (cookie = ''): string[] =>
  [...cookie.matchAll(COOKIE_TOKEN)].slice(0, 16).map(([, token = '']) => token);

function cookieHeader(request: Request, token: string, lifeMs: number): Record<string, string> {
  // Cookies ignore ports, so two gateways on one host would otherwise log each other out.
  const port = /:(\d+)$/.exec(request.header('host') ?? '')?.[1] ?? '';
  const secure = request.secure || request.header('origin')?.startsWith('https:') ? '; Secure' : '';
  const attributes = `Path=/; Max-Age=${lifeMs / 1000}; HttpOnly; SameSite=Strict${secure}`;
  return { 'Set-Cookie': `edgebridge_${port}=${token}; ${attributes}` };
}

/** Trades the admin key, a one-time link or the first-boot code for a cookie that acts as the admin key. */
export class ConsoleLogin {
  readonly #with: ConsoleServices;
  readonly #sessions: Sessions;
  readonly #failures = new Map<string, number>();
  #failuresSince = 0;
  #link: { code: string; expires: number } | undefined;
  /** In case its file cannot be deleted. */
  #usedCode: string | undefined;
  /** The answer to the code has the only copy of the admin key, so whoever used it may ask again if that is lost. */
  #retry: { proof: string; expires: number } | undefined;

  constructor(services: ConsoleServices) {
    this.#with = services;
    this.#sessions = new Sessions(services.store.table('console-sessions'), () => this.#adminKey);
  }

  readonly authenticate: Authenticator = ({ cookie }) =>
    tokensIn(cookie).some((token) => this.#sessions.isValid(token));

  get endpoints(): Endpoint[] {
    return [
      validated({
        method: 'POST',
        path: SESSION_PATH,
        access: 'open',
        summary: 'Logs in to the console and sets its cookie.',
        schemas: schemas('logIn'),
        handle: ({ body }, request) => this.#logIn(body, request),
      }),
      {
        method: 'DELETE',
        path: SESSION_PATH,
        access: 'admin',
        summary: 'Logs out of the console.',
        handle: (request) => this.#logOut(request),
      },
    ];
  }

  /** The code is in the fragment, which no browser sends, so it reaches no log. Only the newest link works. */
  link(origin: string): string {
    this.#link = { code: randomBytes(18).toString('base64url'), expires: performance.now() + LINK_MS };
    return `${origin}/#/login/${this.#link.code}`;
  }

  /** Call it whenever the admin key may have changed. */
  followAdminKey(): Promise<void> {
    return this.#sessions.dropOutdated();
  }

  get #adminKey(): string | undefined {
    return this.#with.http.adminKey;
  }

  async #logIn(
    { secret, attempt }: { secret: string; attempt?: string | undefined },
    request: Request,
  ): Promise<Reply> {
    this.#countAttempt(request.remoteAddress);
    const json: LoginReply = {};
    if (!includesKey([secret], this.#adminKey) && !this.#useLink(secret)) {
      if (!(await this.#useCode(secret, attempt)))
        throw new HttpError(401, 'that is neither the admin key nor an unused code');
      json.admin_key = this.#adminKey;
    }
    this.#failures.delete(request.remoteAddress);
    this.#with.log.info({ from: request.remoteAddress }, 'console login');
    return { json, headers: cookieHeader(request, await this.#sessions.begin(), SESSION_MS) };
  }

  async #logOut(request: Request): Promise<Reply> {
    await Promise.all(tokensIn(request.header('cookie')).map((token) => this.#sessions.end(token)));
    this.#with.http.recheck();
    return { json: {}, headers: cookieHeader(request, '', 0) };
  }

  /** Counted before the secret is looked at, so that many guesses sent at once are counted too. */
  #countAttempt(address: string): void {
    if (performance.now() - this.#failuresSince > FAILURE_WINDOW_MS) {
      this.#failures.clear();
      this.#failuresSince = performance.now();
    }
    const failures = this.#failures.get(address) ?? 0;
    if (failures >= MAX_FAILURES || this.#failures.size >= MAX_FAILING_ADDRESSES) {
      throw new HttpError(429, 'too many failed logins; wait a minute', { 'Retry-After': '60' });
    }
    this.#failures.set(address, failures + 1);
  }

  #useLink(secret: string): boolean {
    const link = this.#link;
    if (!link || performance.now() > link.expires || !includesKey([secret], link.code)) return false;
    this.#link = undefined;
    return true;
  }

  async #useCode(secret: string, attempt: string | undefined): Promise<boolean> {
    const proof = JSON.stringify([attempt, normalizeCode(secret), this.#adminKey]);
    if (this.#retry && performance.now() < this.#retry.expires && includesKey([proof], this.#retry.proof)) return true;
    const file = join(this.#with.store.directory, CODE_FILE);
    const code = normalizeCode((await tryReadFile(file))?.toString() ?? '');
    if (code.length < SHORTEST_CODE || code === this.#usedCode || !includesKey([normalizeCode(secret)], code))
      return false;
    this.#usedCode = code;
    this.#retry = attempt ? { proof, expires: performance.now() + RETRY_MS } : undefined;
    await rm(file).catch((err: unknown) => this.#with.log.warn({ file, err }, 'cannot delete the used login code'));
    return true;
  }
}
