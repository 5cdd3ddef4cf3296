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
