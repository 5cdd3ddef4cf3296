import { AsyncLocalStorage } from 'node:async_hooks';
import type { Tuple } from './tuple.js';

/**
 * Finds the input behind a result that a volatile operator or a user's own function emits later, so that its latency and key are right.
 * Following calls through timers and promises slows the whole process, so it begins only with such a result.
 */
export class LateCauses {
  private readonly calls = new AsyncLocalStorage<Tuple>();
  private readonly inputs = new WeakMap<object, Tuple>();

  follow(tuple: Tuple, action: () => void): void {
    if (typeof tuple.value === 'object' && tuple.value !== null) this.inputs.set(tuple.value, tuple);
    this.calls.run(tuple, action);
  }

  /** The input that is the result itself, or else the unanswered one whose call led here. */
  causeOf(result: unknown): Tuple | undefined {
    const caller = this.calls.getStore();
    return this.inputs.get(result as object) ?? (caller?.emitted === 0 ? caller : undefined);
  }

  stop(): void {
    this.calls.disable();
  }
}
