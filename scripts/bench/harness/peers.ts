import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { freePort } from '../../../test/support/server-process.ts';
import { waitFor } from '../../../test/support/wait.ts';
import type { Bench } from './bench.ts';
import { ON_SERVER_CORE } from './processes.ts';

export const NCHAN_PACKAGES = ['nginx', 'libnginx-mod-nchan'];
export const BROKER_PACKAGES = ['mosquitto', 'nats-server'];

/** Debian's servers lie in /usr/sbin. One that the user has put on the PATH comes first. */
function findProgram(name: string): string | undefined {
  const env = { PATH: `${process.env.PATH}:/usr/sbin` };
  return spawnSync('sh', ['-c', 'command -v "$0"', name], { env, encoding: 'utf8' }).stdout.trim() || undefined;
}

export interface Peer {
  pid: number;
  port: number;
}

export async function startPeer(bench: Bench, command: string[], port: number, prefix = ON_SERVER_CORE): Promise<Peer> {
  const [program = '', ...args] = [...prefix, ...command];
  const child = spawn(program, args, { stdio: ['ignore', 'ignore', 'inherit'] });
  const exited = once(child, 'exit');
  bench.defer(() => child.kill('SIGKILL') && exited);
  await waitFor(async () => {
    const socket = connect(port, '127.0.0.1');
    await once(socket, 'connect');
    return socket.destroy();
  }, `${command[0]} to listen`);
  return { pid: child.pid as number, port };
}

/** Debian's Mosquitto with no log, on the servers' core unless `prefix` says otherwise. `lines` add to its config. */
export async function startMosquitto(
  bench: Bench,
  lines = ['max_inflight_messages 500'],
  prefix?: string[],
): Promise<Peer> {
  const port = await freePort();
  const file = join(bench.scratchDir(), 'mosquitto.conf');
  writeFileSync(file, [`listener ${port} 127.0.0.1`, 'allow_anonymous true', 'log_dest none', ...lines, ''].join('\n'));
  return startPeer(bench, ['/usr/sbin/mosquitto', '-c', file], port, prefix);
}

/** NATS, speaking MQTT. That needs JetStream, through which it passes every message of QoS 1. */
export async function startNats(bench: Bench): Promise<Peer> {
  const [port, ownPort] = [await freePort(), await freePort()];
  const directory = bench.scratchDir();
  const config = `
    server_name: bench
    listen: "127.0.0.1:${ownPort}"
    log_file: "${directory}/log"
    jetstream { store_dir: "${directory}" }
    mqtt { listen: "127.0.0.1:${port}" }`;
  writeFileSync(join(directory, 'nats.conf'), config);
  return startPeer(bench, [findProgram('nats-server') ?? 'nats-server', '-c', join(directory, 'nats.conf')], port);
}

/** FlashMQ on one thread. Debian 12 has no package of it, so this says when there is none, and gives undefined. */
export async function startFlashMq(bench: Bench, lines: string[] = []): Promise<Peer | undefined> {
  const program = findProgram('flashmq');
  if (!program) {
    console.log('  there is no flashmq on the PATH, so FlashMQ is left out');
    return undefined;
  }
  const port = await freePort();
  const file = join(bench.scratchDir(), 'flashmq.conf');
  const listener = ['protocol mqtt', 'inet_protocol ip4', 'inet4_bind_address 127.0.0.1', `port ${port}`];
  const config = [
    ...['thread_count 1', 'allow_anonymous true', 'log_level none', 'rlimit_nofile 20000'],
    // With its default of 1 MiB it drops messages as soon as a reader lags.
    `client_max_write_buffer_size ${16 << 20}`,
    ...lines,
    ...['listen {', ...listener, 'tcp_nodelay true', '}', ''],
  ];
  writeFileSync(file, config.join('\n'));
  return startPeer(bench, [program, '--config-file', file], port);
}

/** Debian's nginx with Nchan as one process: POST to /pub, read /sub. */
export async function startNchan(bench: Bench): Promise<Peer> {
  const port = await freePort();
  const directory = bench.scratchDir();
  const temporaryPaths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (kind) => `${kind}_temp_path ${kind};`,
  );
  const config = `
    load_module /usr/lib/nginx/modules/ngx_nchan_module.so;
    daemon off; master_process off; pid nginx.pid; error_log stderr error;
    events { worker_connections 16384; }
    http {
      access_log off; keepalive_requests 1000000000; client_body_buffer_size 512k; ${temporaryPaths.join(' ')}
      server {
        listen 127.0.0.1:${port} backlog=4096;
        location = /pub { nchan_publisher; nchan_channel_id readings; nchan_message_buffer_length 256; }
        location = /sub { nchan_subscriber eventsource; nchan_channel_id readings; nchan_subscriber_first_message newest; }
      }
    }`;
  writeFileSync(join(directory, 'nginx.conf'), config);
  return startPeer(bench, ['/usr/sbin/nginx', '-e', 'stderr', '-p', directory, '-c', 'nginx.conf'], port);
}
