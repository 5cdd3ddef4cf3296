/** This tuple can never succeed: it goes to `rejected`, and is not tried again. */
export class Rejection extends Error {}

/** A service asked us to come back later. */
export class RetryLater extends Error {
  constructor(
    message: string,
    readonly afterMs: number,
  ) {
    super(message);
  }
}
