// What an HTTP answer means for the messages of its request.
import { STATUS_CODES } from 'node:http';
import { printable } from '../../core/display.ts';
import type { WebhookReply } from './client.ts';

const MAX_QUOTED = 300;
/** A mistaken Retry-After must not silence a webhook for days. */
const LONGEST_PAUSE_MS = 3_600_000;

export const isAccepted = ({ status }: WebhookReply): boolean => status >= 200 && status < 300;

/** The server may take the same request later. */
export const isPassing = ({ status }: WebhookReply): boolean => status >= 500 || [408, 425, 429].includes(status);

/** One message may have spoiled the request for the others. */
export const blamesContent = ({ status }: WebhookReply): boolean => [400, 409, 413, 422].includes(status);

export function pauseAskedFor({ headers }: WebhookReply): number {
  const wanted = headers['retry-after']?.trim() ?? '';
  // A date is on the server's clock, which this box's may be far from.
  const serverNow = Date.parse(headers.date ?? '') || Date.now();
  const pause = /^\d+(\.\d+)?$/.test(wanted) ? Number(wanted) * 1000 : Date.parse(wanted) - serverNow;
  return Math.min(Math.max(pause || 0, 0), LONGEST_PAUSE_MS);
}

/** `secrets` are masked, since an error page often repeats the request. */
export function describeAnswer({ status, text }: WebhookReply, secrets: readonly string[]): string {
  const heading = `the server answered ${status} ${STATUS_CODES[status] ?? ''}`.trim();
  if (status >= 300 && status < 400) return `${heading}; redirects are not followed, so write the final URL`;
  const masked = secrets.reduce((rest, secret) => rest.replaceAll(secret, '***'), text);
  const said = printable(masked.replace(/\s+/g, ' ').trim().slice(0, MAX_QUOTED));
  return said ? `${heading}: ${said}` : heading;
}
