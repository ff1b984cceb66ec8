import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

export interface ServerProcess {
  pid: number;
  kill(): Promise<void>;
}

/** Starts a server and resolves once it has printed `ready`. If it ends first, the error holds its last output. */
export function spawnServer(command: string[], ready: RegExp, env: NodeJS.ProcessEnv = {}): Promise<ServerProcess> {
  const [program = '', ...args] = command;
  const child: ChildProcess = spawn(program, args, {
    env: { ...process.env, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const killNow = (): boolean => child.kill('SIGKILL');
  process.once('exit', killNow);
  const exited = new Promise((resolve) => child.once('exit', resolve).once('error', resolve));
  const kill = async (): Promise<void> => {
    process.off('exit', killNow);
    killNow();
    await exited;
  };
  return new Promise((resolve, reject) => {
    let output = '';
    const read = (chunk: Buffer): void => {
      output = output.slice(-8000) + chunk;
      if (ready.test(output)) resolve({ pid: child.pid as number, kill });
    };
    child.stdout?.on('data', read);
    child.stderr?.on('data', read);
    void exited.then((cause) => reject(new Error(`${program} ended before it was ready (${cause}):\n${output}`)));
  });
}
