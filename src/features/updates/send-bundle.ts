// The client's side of an upload, for the console and the command line.
import type { Upload } from './shapes.ts';

export const PIECE_BYTES = 1 << 20;
const RETRY_MS = 2000;
const MAX_RETRIES = 60;

export interface UploadClient {
  /** Calls a path below /api/v1/admin. A Blob is sent as it is, and any other body as JSON. */
  call(method: string, path: string, body: object): Promise<Upload>;
  /** Whether the gateway answered with this error, as opposed to not being reached. */
  isRefusal(error: unknown): boolean;
  onProgress(upload: Upload): void;
}

/** Sends a bundle piece by piece. A connection that drops costs one piece. */
export async function sendBundle(bundle: Blob, { call, isRefusal, onProgress }: UploadClient): Promise<Upload> {
  let upload = await call('POST', '/update/uploads', { bytes: bundle.size });
  for (let retries = 0; upload.received < upload.bytes; ) {
    onProgress(upload);
    const { id, received } = upload;
    try {
      upload = await call(
        'PUT',
        `/update/uploads/${id}?offset=${received}`,
        bundle.slice(received, received + PIECE_BYTES),
      );
      retries = 0;
    } catch (error) {
      if (isRefusal(error) || ++retries > MAX_RETRIES) throw error;
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
  onProgress(upload);
  return upload;
}
