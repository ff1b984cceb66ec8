import { describeError, OutageError, RejectedError, StoreFullError } from '../../core/errors.ts';
import { Refusal, type RefusalCause } from '../../core/refusal.ts';

const REPLY_CODES = {
  CONTENT_TOO_LARGE: 311,
  CONNECTION_FORCED: 320,
  ACCESS_REFUSED: 403,
  NOT_FOUND: 404,
  PRECONDITION_FAILED: 406,
  FRAME_ERROR: 501,
  COMMAND_INVALID: 503,
  CHANNEL_ERROR: 504,
  UNEXPECTED_FRAME: 505,
  RESOURCE_ERROR: 506,
  NOT_ALLOWED: 530,
  NOT_IMPLEMENTED: 540,
} as const;

const CAUSES: Readonly<Record<number, RefusalCause>> = {
  [REPLY_CODES.CONTENT_TOO_LARGE]: 'store_full',
  [REPLY_CODES.CONNECTION_FORCED]: 'failed',
  [REPLY_CODES.ACCESS_REFUSED]: 'not_authorized',
  [REPLY_CODES.FRAME_ERROR]: 'malformed_packet',
  [REPLY_CODES.RESOURCE_ERROR]: 'quota',
};

const MAX_TEXT_BYTES = 250;

/** One of the protocol's exceptions. Its code says whether it ends a channel or the whole connection. */
export class Fault extends Error {
  override readonly name = 'Fault';
  readonly code: number;

  constructor(reply: keyof typeof REPLY_CODES, text: string) {
    super(`${reply} - ${text}`);
    this.code = REPLY_CODES[reply];
  }

  static from(error: unknown): Fault {
    if (error instanceof Fault) return error;
    // The specification's meaning of 311: the server cannot accept the content at present.
    if (error instanceof StoreFullError) return new Fault('CONTENT_TOO_LARGE', error.message);
    if (error instanceof RejectedError) return new Fault('PRECONDITION_FAILED', error.message);
    if (error instanceof OutageError) return new Fault('CONNECTION_FORCED', error.message);
    return new Fault('FRAME_ERROR', `cannot read the frame: ${describeError(error)}`);
  }

  get endsConnection(): boolean {
    return this.code >= 500 || this.code === REPLY_CODES.CONNECTION_FORCED;
  }

  /** As the broker's list of refusals shows it. */
  refusal(): Refusal {
    return new Refusal(CAUSES[this.code] ?? 'invalid_request', this.message);
  }

  /** The arguments of connection.close or channel.close. */
  closeFields(method: number): object {
    const replyText = Buffer.from(this.message).toString('utf8', 0, MAX_TEXT_BYTES);
    return { replyCode: this.code, replyText, classId: method >>> 16, methodId: method & 0xffff };
  }
}
