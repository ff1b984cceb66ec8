import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { accessSync, chmodSync, constants, mkdirSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { connect, createServer, type Server } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { describeError, OperatorError } from '../core/errors.ts';
import { ignore } from '../core/waiting.ts';
import { errorCode, giveToFolderOwner, OWNER_ONLY } from '../platform/files.ts';

const SOCKET_NAME = 'gateway.sock';
const CLAIM_PREFIX = 'claim-';
/** With a socket's name, this stays within the kernel's limit, past which Node silently cuts a path short. */
const MAX_FOLDER_BYTES = 80;
const MAX_ATTEMPTS = 50;
const MAX_BACKOFF_MS = 100;
const RETRY_MS = 2000;
const ANSWER_TIMEOUT_MS = 10_000;
const NOBODY_LISTENS = new Set<unknown>(['ENOENT', 'ECONNREFUSED', 'ENOTDIR', 'ENOTSOCK']);

/** What the holder of a state folder tells the commands that its owner runs. */
export interface Holder {
  pid: number;
  /** Absent until the gateway is ready, and when the holder is a backup or restore. */
  access?: { adminUrl: string; key: string; listeners: Record<string, string> } | undefined;
}

async function byShortPath<T>(stateDir: string, use: (folder: string) => Promise<T>): Promise<T> {
  if (Buffer.byteLength(stateDir) <= MAX_FOLDER_BYTES) return use(stateDir);
  const handle = await open(stateDir);
  return use(`/proc/self/fd/${handle.fd}`).finally(() => handle.close());
}

async function isListening(path: string): Promise<boolean> {
  const socket = connect(path);
  const failure = await once(socket, 'connect').then(ignore, errorCode);
  socket.destroy();
  return !NOBODY_LISTENS.has(failure);
}

/** Undefined if nothing holds the folder. */
export async function askHolder(stateDir: string): Promise<Holder | undefined> {
  try {
    return await byShortPath(stateDir, async (folder) => {
      const socket = connect(join(folder, SOCKET_NAME));
      socket.setTimeout(ANSWER_TIMEOUT_MS, () =>
        socket.destroy(new OperatorError(`the state folder ${stateDir} is in use by a process that does not answer`)),
      );
      return JSON.parse(await text(socket)) as Holder;
    });
  } catch (error) {
    if (error instanceof OperatorError) throw error;
    if (errorCode(error) !== 'EACCES') return undefined;
    throw new OperatorError(`no permission to use the state folder ${stateDir}; run this as its owner or with sudo`);
  }
}

/**
 * One process per state folder. The lock is a listening Unix socket, so it ends with its process however that dies,
 * and it holds across containers, where a process id would mean nothing.
 */
export class InstanceLock {
  access: () => Holder['access'] = () => undefined;
  #held: { server: Server; path: string } | undefined;
  #retry: NodeJS.Timeout | undefined;

  /** Throws an OperatorError if the folder is in use, and the system's error if it cannot hold a socket. */
  async acquire(stateDir: string): Promise<void> {
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      const outcome = await byShortPath(stateDir, (folder) => this.#claim(folder, stateDir));
      if (outcome === 'won') return;
      if (outcome === 'held') break;
      await sleep(Math.random() * MAX_BACKOFF_MS);
    }
    const holder = await askHolder(stateDir);
    throw new OperatorError(
      `the state folder ${stateDir} is in use by another edgebridge${holder ? ` (process ${holder.pid})` : ''}; ` +
        'stop that one, or give this one its own --state-dir',
    );
  }

  /** Resolves to the cause if the folder cannot hold a socket, and then takes the lock as soon as it can. */
  async acquireIfWritable(stateDir: string): Promise<string | undefined> {
    try {
      mkdirSync(stateDir, { recursive: true, mode: 0o700 });
      accessSync(stateDir, constants.W_OK);
      await this.acquire(stateDir);
      return undefined;
    } catch (error) {
      if (error instanceof OperatorError) throw error;
      this.#retry = setTimeout(() => this.acquireIfWritable(stateDir).catch(ignore), RETRY_MS).unref();
      return describeError(error);
    }
  }

  release(): void {
    clearTimeout(this.#retry);
    const held = this.#held;
    this.#held = undefined;
    try {
      if (held) rmSync(held.path);
    } catch {
      // The disk has turned read-only. A socket that is left behind holds nothing.
    }
    held?.server.close();
  }

  /**
   * Replacing a dead socket takes two steps, a test and a rename, so only one process may be at it. Each first listens
   * under a name of its own and then looks for others: of any two, at least one sees the other and steps back.
   */
  async #claim(folder: string, stateDir: string): Promise<'won' | 'held' | 'contested'> {
    const claim = join(folder, CLAIM_PREFIX + randomBytes(6).toString('hex'));
    const server = createServer((socket) => {
      socket.on('error', ignore);
      socket.end(JSON.stringify({ pid: process.pid, access: this.access() } satisfies Holder));
    });
    await once(server.unref().listen(claim), 'listening');
    try {
      chmodSync(claim, OWNER_ONLY);
      await giveToFolderOwner(claim);
      for (const name of readdirSync(folder)) {
        const rival = join(folder, name);
        if (!name.startsWith(CLAIM_PREFIX) || rival === claim) continue;
        if (await isListening(rival)) return 'contested';
        rmSync(rival, { force: true });
      }
      if (await isListening(join(folder, SOCKET_NAME))) return 'held';
      renameSync(claim, join(folder, SOCKET_NAME));
      this.#held = { server, path: join(stateDir, SOCKET_NAME) };
      return 'won';
    } catch (error) {
      // A rival found this claim just before it listened, and cleared it away.
      if (errorCode(error) === 'ENOENT') return 'contested';
      throw error;
    } finally {
      if (!this.#held) server.close();
    }
  }
}
