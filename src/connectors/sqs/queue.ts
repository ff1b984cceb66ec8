import { SQS, SQSServiceException } from '@aws-sdk/client-sqs';
import { OperatorError } from '../../core/errors.ts';
import type { PartContext } from '../connector.ts';
import { readCredentials } from '../credentials.ts';
import type { Attempt } from '../redialer.ts';
import { loadTls } from '../tls.ts';
import type { QueueOptions } from './spec.ts';

// It warns that later releases of the SDK need a later Node, which says nothing about the one that is installed.
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';

const REGION_IN_HOST = /(?:^|\.)sqs(?:-fips)?\.([a-z]+(?:-[a-z]+)+-\d+)\./;

/** A client and the queue that it works on, for as long as one attempt lasts. */
export interface SqsQueue {
  readonly url: string;
  /** Runs a request, which ends with the attempt, and ends the attempt if it takes too long. */
  call<Result>(
    timeout: number,
    request: (sqs: SQS, options: { abortSignal: AbortSignal }) => Promise<Result>,
  ): Promise<Result>;
}

/** Opens no socket. Whatever the options leave out, the SDK looks for in its usual places. */
export async function createClient(options: QueueOptions, configDir: string): Promise<SQS> {
  const stored = await readCredentials(options.credentials_uri, configDir);
  const accessKeyId = options.access_key_id ?? stored.username;
  const secretAccessKey = options.secret_access_key ?? stored.password;
  if (!accessKeyId !== !secretAccessKey) {
    throw new OperatorError('credentials_uri: give the access key as Username and its secret as Password');
  }
  const url = options.queue_url === undefined ? undefined : new URL(options.queue_url);
  return new SQS({
    region: options.region ?? REGION_IN_HOST.exec(url?.hostname ?? '')?.[1],
    endpoint: options.endpoint ?? url?.origin,
    profile: options.profile,
    credentials: accessKeyId && secretAccessKey ? { accessKeyId, secretAccessKey } : undefined,
    requestHandler: { httpsAgent: { ...(await loadTls(options.tls, configDir, stored)), maxSockets: 128 } },
  });
}

/** Connects, and finds the queue's URL if only its name is known. */
export async function openQueue(
  options: QueueOptions,
  { configDir, metrics }: PartContext,
  attempt: Attempt,
): Promise<SqsQueue> {
  const requests = metrics.counter('sqs_requests_total', 'Requests made to SQS, which bills by the request.');
  const sqs = await createClient(options, configDir);
  attempt.onEnd(() => sqs.destroy());
  const ending = { abortSignal: attempt.signal };
  const url = options.queue_url ?? (await sqs.getQueueUrl({ QueueName: options.queue_name }, ending)).QueueUrl;
  return {
    url: url as string,
    call: (timeout, request) => {
      requests.value++;
      return attempt.within(timeout, request(sqs, ending));
    },
  };
}

/** The service's name for an error, or '' if the service did not answer. */
export function errorCode(error: unknown): string {
  return error instanceof SQSServiceException ? error.name : '';
}
