import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir, userInfo } from 'node:os';
import { join } from 'node:path';
import { freePort, type ServerProcess, spawnServer } from './server-process.ts';

export interface MosquittoOptions {
  /** More lines for mosquitto.conf. They follow the plain listener, and may add others. */
  config?: string[];
  /** Passwords by user name. With these, anonymous clients are refused. */
  users?: Record<string, string>;
  /** The lines of an ACL file. */
  acl?: string[];
  /** A command to run the broker under, such as `['taskset', '-c', '0']`. */
  prefix?: string[];
}

export interface Mosquitto {
  readonly port: number;
  readonly pid: number;
  /** As a crash would: every session is forgotten. */
  kill(): Promise<void>;
  /** Kills it and starts it on the same port, with these options changed. */
  restart(changes?: MosquittoOptions): Promise<void>;
  stop(): Promise<void>;
}

/** Debian's mosquitto as a child process on a free loopback port, on its default settings. */
export async function startMosquitto(options: MosquittoOptions = {}): Promise<Mosquitto> {
  const home = mkdtempSync(join(tmpdir(), 'edgebridge-mosquitto-'));
  const port = await freePort();
  const file = (name: string, lines: string[]): string => {
    writeFileSync(join(home, name), lines.map((line) => `${line}\n`).join(''), { mode: 0o600 });
    return join(home, name);
  };
  const launch = ({ config = [], users, acl, prefix = [] }: MosquittoOptions): Promise<ServerProcess> => {
    const lines = [`user ${userInfo().username}`, `allow_anonymous ${!users}`];
    if (acl) lines.push(`acl_file ${file('acl', acl)}`);
    if (users) {
      const passwords = file(
        'passwords',
        Object.entries(users).map((login) => login.join(':')),
      );
      execFileSync('mosquitto_passwd', ['-U', passwords]);
      lines.push(`password_file ${passwords}`);
    }
    const path = file('mosquitto.conf', [...lines, `listener ${port} 127.0.0.1`, ...config]);
    return spawnServer([...prefix, '/usr/sbin/mosquitto', '-c', path], /mosquitto version \S+ running/);
  };
  let server = await launch(options);
  return {
    port,
    get pid() {
      return server.pid;
    },
    kill: () => server.kill(),
    async restart(changes) {
      await server.kill();
      server = await launch({ ...options, ...changes });
    },
    async stop() {
      await server.kill();
      rmSync(home, { recursive: true, force: true });
    },
  };
}
