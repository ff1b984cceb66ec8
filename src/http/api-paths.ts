import type { Readable } from 'node:stream';
import type { Reply } from './endpoint.ts';

export const ADMIN = '/api/v1/admin';
export const MONITOR = '/api/v1/monitor';

export function download(fileName: string, type: string, body: Readable): Reply {
  return { headers: { 'content-type': type, 'content-disposition': `attachment; filename="${fileName}"` }, body };
}
