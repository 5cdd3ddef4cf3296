import { inspect } from 'node:util';

/** A failure that the user can act on. The command line prints its message, with no stack trace. */
export class FreshetError extends Error {}

/** A command that was typed wrongly: exit status 2. */
export class UsageError extends FreshetError {}

export function messageOf(error: unknown): string {
  // Node reports a refused connection to a name with several addresses this way, with an empty message.
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  if (error instanceof Error) return error.message;
  // Users' code can throw anything, and not every object can be converted to a string.
  return typeof error === 'string' ? error : inspect(error, { breakLength: Infinity });
}

/** The `ENOENT`-like code of a system error. */
export function codeOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return typeof code === 'string' ? code : undefined;
}

export function asError(error: unknown): Error {
  return error instanceof Error ? error : new Error(messageOf(error));
}

/** Throw this for a tuple that can never succeed. The tuple becomes a dead letter, and is not retried. */
export class Rejection extends Error {}

/** Throw this when a service asks you to come back later. The call is retried after at least `afterMs`. */
export class RetryLater extends Error {
  constructor(
    message: string,
    readonly afterMs: number,
  ) {
    super(message);
  }
}
