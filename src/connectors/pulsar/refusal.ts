import type { IncomingMessage } from 'node:http';

const MAX_BODY_LENGTH = 4096;

/** A bad name, no permission, no such namespace, or a schema that does not fit. */
const TOPIC_STATUSES = new Set([400, 403, 404, 412, 422]);
/** Pulsar gives these as 500. "Server error" is its failure to look up permissions, as for a tenant that does not exist. */
const TOPIC_REASONS = /^Server error$|Invalid topic name/;

/** The server answered, but not by opening a WebSocket. */
export class UpgradeRefusal extends Error {
  readonly status: number;
  /** The fault is with one topic, and others may work. */
  readonly concernsTopic: boolean;

  constructor(status: number, reason: string) {
    super(`Pulsar answered ${status}: ${reason}`);
    this.status = status;
    this.concernsTopic = TOPIC_STATUSES.has(status) || TOPIC_REASONS.test(reason);
  }
}

/** The reason is in an error page, often wrapped in the details of the request, which differ each time. */
export async function readRefusal(response: IncomingMessage): Promise<UpgradeRefusal> {
  let body = '';
  try {
    for await (const chunk of response) {
      body += chunk;
      if (body.length > MAX_BODY_LENGTH) break;
    }
  } catch {
    // The status alone will do.
  }
  const message = /"message":"(.*)"/.exec(body)?.[1]?.replaceAll('&quot;', '"').replaceAll('&apos;', "'");
  const reason = /"errorMsg":"(.*?)"/.exec(message ?? '')?.[1] ?? message ?? response.statusMessage;
  return new UpgradeRefusal(response.statusCode ?? 0, reason ?? '');
}
