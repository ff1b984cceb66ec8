import { tmpdir } from 'node:os';
import { freePort, spawnServer } from './server-process.ts';

export interface RedisServer {
  readonly port: number;
  readonly pid: number;
  stop(): Promise<void>;
}

/** Debian's redis-server on a free loopback port, saving nothing. `prefix` is a command to run it under. */
export async function startRedis(settings: string[] = [], prefix: string[] = []): Promise<RedisServer> {
  const port = await freePort();
  const basics = ['--bind', '127.0.0.1', '--port', String(port), '--save', '', '--dir', tmpdir()];
  const server = await spawnServer([...prefix, 'redis-server', ...basics, ...settings], /Ready to accept connections/);
  return { port, pid: server.pid, stop: server.kill };
}
