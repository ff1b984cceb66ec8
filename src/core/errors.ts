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
  override readonly name = 'StoreFullError';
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
