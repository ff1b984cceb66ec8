/** The destination cannot be reached or cannot take anything now. Nothing is wrong with the message. */
export class OutageError extends Error {
  override readonly name = 'OutageError';
}

/** This message will never be accepted, so it is not retried. `code` becomes the dead letter's `error_code`. */
export class RejectedError extends Error {
  override readonly name = 'RejectedError';
  readonly code: string;

  constructor(code: string, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** A write was refused: a cap is reached, or the disk is full, read-only or failing. */
export class StoreFullError extends Error {
  override readonly name: string = 'StoreFullError';
  /** The config says `on_full: refuse` in so many words, so the message may never be acknowledged. */
  readonly strict: boolean;

  constructor(message: string, strict = false) {
    super(message);
    this.strict = strict;
  }
}

export interface NoRoomChoices {
  /** Waits for room, and then stores the message only where it did not fit. Rejects at a stop, or on `signal`. */
  retry(signal?: AbortSignal): Promise<void>;
  /** Records that the message is lost to the stores that had no room. */
  drop(): void;
}

/** A message reached everything but a full store. Its source chooses what becomes of that part. */
export class NoRoomError extends StoreFullError implements NoRoomChoices {
  override readonly name = 'NoRoomError';
  readonly retry: NoRoomChoices['retry'];
  readonly drop: NoRoomChoices['drop'];

  constructor(message: string, { retry, drop }: NoRoomChoices) {
    super(message);
    this.retry = retry;
    this.drop = drop;
  }
}

/** Something that the operator can put right. The command line prints the message alone, with no stack. */
export class OperatorError extends Error {
  override readonly name: string = 'OperatorError';
  readonly exitCode: 1 | 2;

  constructor(message: string, options: ErrorOptions & { exitCode?: 1 | 2 } = {}) {
    super(message, options);
    this.exitCode = options.exitCode ?? 1;
  }
}

export function describeError(error: unknown): string {
  // A failed connection to a name with several addresses has an empty message.
  if (error instanceof AggregateError && !error.message) return describeError(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}
