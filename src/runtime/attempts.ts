// Time-outs and retries, for asynchronous operators and for sinks alike.
import { backoffMs, pause } from '../platform/clock.js';
import { asError, messageOf, Rejection, RetryLater } from '../platform/errors.js';
import type { TaskHost } from './host.js';

export const DEFAULT_TIMEOUT_MS = 30_000;

/** The longest wait that a service may ask for. */
const MAX_RETRY_AFTER_MS = 3_600_000;

/**
 * Runs `work` with a signal that aborts at the time-out or when the task stops. It then fails at once, even if `work`
 * ignores the signal.
 */
export function withTimeout<T>(
  { clock, context }: TaskHost,
  timeoutMs: number,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  if (timeoutMs === Infinity) return work(context.signal);
  return new Promise<T>((resolve, reject) => {
    const controller = new AbortController();
    const cleanUp = (): void => {
      cancel();
      context.signal.removeEventListener('abort', onStop);
    };
    const abort = (reason: Error): void => {
      cleanUp();
      reject(reason);
      controller.abort(reason);
    };
    const onStop = (): void => abort(asError(context.signal.reason));
    const cancel = clock.after(timeoutMs, () => abort(new Error(`timed out after ${timeoutMs} ms`)));
    context.signal.addEventListener('abort', onStop);
    new Promise<T>((started) => started(work(controller.signal))).finally(cleanUp).then(resolve, reject);
  });
}

/** Repeats `attempt` until it succeeds. Fails only with a `Rejection`, or once the task has stopped. */
export async function withRetries<T>(
  { clock, context }: Pick<TaskHost, 'clock' | 'context'>,
  attempt: () => T | Promise<T>,
  onError?: (error: unknown) => void,
): Promise<T> {
  for (let failures = 1; ; failures++) {
    try {
      return await attempt();
    } catch (error) {
      if (error instanceof Rejection || context.signal.aborted) throw error;
      onError?.(error);
      await waitToRetry({ clock, context }, error, failures);
    }
  }
}

/** Warns of a failure and waits for its backoff. Throws if the task stops meanwhile. */
export async function waitToRetry(
  { clock, context }: Pick<TaskHost, 'clock' | 'context'>,
  error: unknown,
  failures: number,
): Promise<void> {
  context.warn(`${messageOf(error)}; trying again`);
  await pause(clock, Math.max(askedDelayMs(error), backoffMs(failures)), context.signal);
  context.signal.throwIfAborted();
}

/** The wait that a `RetryLater` asks for, or 0 for any other error. */
export function askedDelayMs(error: unknown): number {
  return error instanceof RetryLater ? Math.min(error.afterMs || 0, MAX_RETRY_AFTER_MS) : 0;
}
