export interface Deferred<T> {
  promise: Promise<T>;
  resolve: (value: T) => void;
  reject: (error: unknown) => void;
}

/** `Promise.withResolvers`, which Node 20 lacks. */
export function deferred<T = void>(): Deferred<T> {
  const parts = {} as Deferred<T>;
  parts.promise = new Promise((resolve, reject) => Object.assign(parts, { resolve, reject }));
  return parts;
}

/** Runs jobs one at a time, in the order given. */
export class Serial {
  private last: Promise<unknown> = Promise.resolve();

  run<T>(job: () => T | Promise<T>): Promise<T> {
    const result = this.last.then(job);
    this.last = result.catch(() => undefined);
    return result;
  }
}

/** Lets asynchronous code wait for a condition on state that events change. */
export class Condition {
  private changed = deferred();

  /** Call after any change to the state that a condition may read. */
  notify(): void {
    this.changed.resolve();
    this.changed = deferred();
  }

  async until(holds: () => unknown): Promise<void> {
    while (!holds()) await this.changed.promise;
  }
}
