import { execFile } from 'node:child_process';
import { createHmac, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import WebSocket from 'ws';
import type { ConsumerFrame } from '../../src/connectors/pulsar/frames.ts';
import { type Deferred, deferred } from '../../src/core/waiting.ts';
import { freePort, spawnServer } from './server-process.ts';

const POM = fileURLToPath(new URL('../pulsar/pom.xml', import.meta.url));
const OPENED_PACKAGES = [
  'java.base/java.io',
  'java.base/java.nio',
  'java.base/sun.net',
  'java.management/sun.management',
];

export interface Pulsar {
  /** The web port, which serves the WebSocket and admin APIs. */
  port: number;
  pid: number;
  /** Listens only if `tls` was given. */
  tlsPort: number;
  /** A token for a role. `admin` may do everything, and other roles what they are granted. */
  token(role: string): string;
  /** Calls the admin API, at a path below /admin/v2/. */
  admin(method: string, path: string, body?: unknown): Promise<unknown>;
  /** Clients of the test's own, for a topic in public/default. */
  produce(topic: string): Promise<{ send(payload: string | Buffer, fields?: object): Promise<void>; close(): void }>;
  consume(topic: string): Promise<{ frames: ConsumerFrame[]; close(): void }>;
  stop(): Promise<void>;
}

/** Has Maven fetch the broker's jars, the first time about 200 MB. */
async function classPath(home: string): Promise<string> {
  const file = join(home, 'classpath');
  const goal = 'org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath';
  await promisify(execFile)('mvn', [
    '-B',
    '-q',
    '-f',
    POM,
    goal,
    '-DincludeScope=runtime',
    `-Dmdep.outputFile=${file}`,
  ]);
  return readFile(file, 'utf8');
}

function signToken(secret: Buffer, role: string): string {
  const body = [{ alg: 'HS256' }, { sub: role }].map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'));
  return [...body, createHmac('sha256', secret).update(body.join('.')).digest('base64url')].join('.');
}

/** A real standalone broker on loopback, which demands tokens. It needs Java 17 and Maven. */
export async function startPulsar(tls?: { certFile: string; keyFile: string }): Promise<Pulsar> {
  const home = await mkdtemp(join(tmpdir(), 'edgebridge-pulsar-'));
  const [port, tlsPort, binaryPort] = await Promise.all([freePort(), freePort(), freePort()]);
  const secret = randomBytes(32);
  const token = (role: string): string => signToken(secret, role);
  const settings = {
    clusterName: 'standalone',
    bindAddress: '127.0.0.1',
    advertisedAddress: '127.0.0.1',
    listeningInterface: 'lo',
    allowLoopback: true,
    brokerServicePort: binaryPort,
    webServicePort: port,
    webSocketServiceEnabled: true,
    managedLedgerDefaultEnsembleSize: 1,
    managedLedgerDefaultWriteQuorum: 1,
    managedLedgerDefaultAckQuorum: 1,
    journalSyncData: false,
    diskUsageThreshold: 0.999,
    diskUsageWarnThreshold: 0.999,
    authenticationEnabled: true,
    authorizationEnabled: true,
    superUserRoles: 'admin',
    authenticationProviders: 'org.apache.pulsar.broker.authentication.AuthenticationProviderToken',
    tokenSecretKey: `data:;base64,${secret.toString('base64')}`,
    brokerClientAuthenticationPlugin: 'org.apache.pulsar.client.impl.auth.AuthenticationToken',
    brokerClientAuthenticationParameters: `token:${token('admin')}`,
    ...(tls && { webServicePortTls: tlsPort, tlsCertificateFilePath: tls.certFile, tlsKeyFilePath: tls.keyFile }),
  };
  const conf = join(home, 'standalone.conf');
  await writeFile(
    conf,
    Object.entries(settings).map(([key, value]) => `${key}=${value}\n`),
  );
  const command = [
    ['java', '-Xmx1g', '-XX:+UseSerialGC', '-Djava.net.preferIPv4Stack=true', '-Dlog4j2.level=INFO'],
    OPENED_PACKAGES.map((name) => `--add-opens=${name}=ALL-UNNAMED`),
    ['-cp', await classPath(home), 'org.apache.pulsar.PulsarStandaloneStarter', '--config', conf],
    ['--no-functions-worker', '--no-stream-storage', '--advertised-address', '127.0.0.1'],
    ['--metadata-dir', join(home, 'metadata'), '--bookkeeper-dir', join(home, 'bookkeeper')],
  ].flat();
  const broker = await spawnServer(command, /Created namespace pulsar\/system/);

  async function admin(method: string, path: string, body?: unknown): Promise<unknown> {
    const response = await fetch(`http://127.0.0.1:${port}/admin/v2/${path}`, {
      method,
      headers: { authorization: `Bearer ${token('admin')}`, 'content-type': 'application/json' },
      body: JSON.stringify(body),
    });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${text}`);
    return text ? JSON.parse(text) : undefined;
  }

  async function connect(path: string, onFrame: (json: string, socket: WebSocket) => void): Promise<WebSocket> {
    const headers = { authorization: `Bearer ${token('admin')}` };
    const socket = new WebSocket(`ws://127.0.0.1:${port}/ws/v2/${path}`, { headers, perMessageDeflate: false });
    socket.on('message', (data) => onFrame(String(data), socket));
    await once(socket, 'open');
    return socket;
  }

  const produce: Pulsar['produce'] = async (topic) => {
    const answers: Deferred[] = [];
    const socket = await connect(`producer/persistent/public/default/${topic}`, (json) => {
      const { context, result, errorMsg } = JSON.parse(json);
      if (result === 'ok') answers[context]?.resolve();
      else answers[context]?.reject(new Error(errorMsg));
    });
    const send = (payload: string | Buffer, fields = {}): Promise<void> => {
      const answer = deferred();
      const context = String(answers.push(answer) - 1);
      socket.send(JSON.stringify({ payload: Buffer.from(payload).toString('base64'), context, ...fields }));
      return answer.promise;
    };
    return { send, close: () => socket.close() };
  };

  const consume: Pulsar['consume'] = async (topic) => {
    const frames: ConsumerFrame[] = [];
    const socket = await connect(`consumer/persistent/public/default/${topic}/observer`, (json, from) => {
      frames.push(JSON.parse(json));
      from.send(JSON.stringify({ messageId: frames.at(-1)?.messageId }));
    });
    return { frames, close: () => socket.close() };
  };

  const stop = (): Promise<void> => broker.kill().then(() => rm(home, { recursive: true, force: true }));
  return { port, pid: broker.pid, tlsPort, token, admin, produce, consume, stop };
}
