import { once } from 'node:events';
import { accessSync, chmodSync, constants, mkdirSync, openSync, rmSync } from 'node:fs';
import { connect, createServer, type Server } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { describeError, OperatorError } from '../core/errors.ts';
import { ignore } from '../core/waiting.ts';
import { errorCode, giveToFolderOwner, OWNER_ONLY } from './files.ts';

const SOCKET_NAME = 'gateway.sock';
/** The kernel's limit, past which Node silently cuts the path short. */
const MAX_SOCKET_PATH_BYTES = 103;
const RETRY_MS = 2000;
const ANSWER_TIMEOUT_MS = 10_000;

/** What the holder of a state folder tells the commands that its owner runs. */
export interface Holder {
  pid: number;
  /** Absent until the gateway is ready, and when the holder is a backup or restore. */
  access?: { adminUrl: string; key: string; listeners: Record<string, string> } | undefined;
}

function socketPath(stateDir: string): string {
  const path = join(stateDir, SOCKET_NAME);
  if (Buffer.byteLength(path) <= MAX_SOCKET_PATH_BYTES) return path;
  return `/proc/self/fd/${openSync(stateDir, 'r')}/${SOCKET_NAME}`;
}

/** Undefined if nothing holds the folder. */
export async function askHolder(stateDir: string): Promise<Holder | undefined> {
  try {
    const socket = connect(socketPath(stateDir));
    socket.setTimeout(ANSWER_TIMEOUT_MS, () =>
      socket.destroy(new OperatorError(`the state folder ${stateDir} is in use by a process that does not answer`)),
    );
    return JSON.parse(await text(socket)) as Holder;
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
  #server: Server | undefined;
  #retry: NodeJS.Timeout | undefined;

  /** Throws an OperatorError if the folder is in use, and the system's error if it cannot hold a socket. */
  async acquire(stateDir: string): Promise<void> {
    const path = socketPath(stateDir);
    if (await this.#listen(path)) return;
    const holder = await askHolder(stateDir);
    if (!holder) {
      rmSync(path, { force: true });
      if (await this.#listen(path)) return;
    }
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
    this.#server?.close();
  }

  async #listen(path: string): Promise<boolean> {
    const server = createServer((socket) => {
      socket.on('error', ignore);
      socket.end(JSON.stringify({ pid: process.pid, access: this.access() } satisfies Holder));
    });
    try {
      await once(server.listen(path), 'listening');
    } catch (error) {
      if (errorCode(error) === 'EADDRINUSE') return false;
      throw error;
    }
    this.#server = server.unref();
    chmodSync(path, OWNER_ONLY);
    await giveToFolderOwner(path);
    return true;
  }
}
