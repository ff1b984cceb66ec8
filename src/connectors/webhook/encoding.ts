// What a message adds to a request, and how several make one body.
import { isUtf8 } from 'node:buffer';
import { eventJson } from '../../stream/encode.ts';
import { compileBody } from './body.ts';
import { contentTypeIn } from './headers.ts';
import { compileLine } from './influx.ts';
import type { WebhookOptions } from './spec.ts';
import type { Fill } from './template.ts';
import { parseUrl } from './url.ts';

export type BodyPiece = string | Buffer;

export interface Encoding {
  /** Undefined: there is nothing to send. */
  part: Fill<BodyPiece | undefined>;
  /** Unless a header says otherwise. */
  type(first: BodyPiece): string;
  join(parts: readonly BodyPiece[]): BodyPiece;
}

const JSON_TYPE = 'application/json';
const TEXT_TYPE = 'text/plain; charset=utf-8';

const alone = ([part = '']: readonly BodyPiece[]): BodyPiece => part;
const asLines = (parts: readonly BodyPiece[]): string => `${parts.join('\n')}\n`;

function rawType(payload: BodyPiece): string {
  if (!isUtf8(payload as Buffer)) return 'application/octet-stream';
  return /^\s*[[{]/.test(payload.toString('latin1', 0, 64)) ? JSON_TYPE : TEXT_TYPE;
}

export function compileEncoding(options: WebhookOptions): Encoding {
  const { format, batch, measurement = '{subject}', tags } = options;
  const { hostname: host, searchParams } = parseUrl(options.url);
  const setting = { host, type: contentTypeIn(options.headers), escape: options.escape };
  const body = options.body === undefined ? undefined : compileBody(options.body, setting);
  const part = body?.fill ?? eventJson;
  switch (format) {
    case 'raw':
      return { part: ({ payload }) => payload, type: rawType, join: alone };
    case 'ndjson':
      return { part, type: () => 'application/x-ndjson', join: asLines };
    case 'influx': {
      const line = compileLine({ measurement, tags, precision: searchParams.get('precision') ?? 'ns' });
      return {
        part: (message, levels) => (message.payload.length === 0 ? undefined : line(message, levels)),
        type: () => TEXT_TYPE,
        join: asLines,
      };
    }
    default:
      return { part, type: () => body?.type ?? JSON_TYPE, join: batch ? (parts) => `[${parts.join()}]` : alone };
  }
}
