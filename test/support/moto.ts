import { homedir } from 'node:os';
import { join } from 'node:path';
import { SQS } from '@aws-sdk/client-sqs';
import { freePort, spawnServer } from './server-process.ts';

/** Where test/system/sqs/install.sh puts it. */
const MOTO = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'edgebridge/moto/bin/moto_server');

process.env.AWS_EC2_METADATA_DISABLED = 'true';
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';

/** Options of an `sqs` part that keep the SDK from looking for credentials anywhere. */
export const DUMMY_LOGIN = { region: 'us-east-1', access_key_id: 'testing', secret_access_key: 'testing' };

export interface Moto {
  port: number;
  sqs: SQS;
  stop(): Promise<void>;
}

/** moto, an imitation of SQS, on loopback. */
export async function startMoto(): Promise<Moto> {
  const port = await freePort();
  const server = await spawnServer([MOTO, '-H', '127.0.0.1', '-p', String(port)], /Running on/);
  const sqs = new SQS({
    endpoint: `http://127.0.0.1:${port}`,
    region: DUMMY_LOGIN.region,
    credentials: { accessKeyId: DUMMY_LOGIN.access_key_id, secretAccessKey: DUMMY_LOGIN.secret_access_key },
  });
  return { port, sqs, stop: () => server.kill().then(() => sqs.destroy()) };
}
