// Time-outs and retries, for asynchronous operators and for sinks alike.
import { backoffMs, pause } from '../platform/clock.js';
import { asError, messageOf } from '../platform/errors.js';
import { Rejection, RetryLater } from '../platform/failures.js';
import type { TaskHost } from './host.js';

export const DEFAULT_TIMEOUT_MS = 30_000;

/** The most that a service may make us wait. */
const MAX_RETRY_AFTER_MS = 3_600_000;

/** Runs `work` with a signal that aborts at the time-out or when the task stops, and then fails without it. */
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

/** Repeats `attempt` until it works. It fails only with a `Rejection`, or once the task has stopped. */
export async function persistently<T>(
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

/** Names a failure and waits out its backoff. It fails if the task stops. */
export async function waitToRetry(
  { clock, context }: Pick<TaskHost, 'clock' | 'context'>,
  error: unknown,
  failures: number,
): Promise<void> {
  context.warn(`${messageOf(error)}; trying again`);
  await pause(clock, Math.max(askedDelayMs(error), backoffMs(failures)), context.signal);
  context.signal.throwIfAborted();
}

/** How long the service asked us to wait, if it did. */
export function askedDelayMs(error: unknown): number {
  return error instanceof RetryLater ? Math.min(error.afterMs || 0, MAX_RETRY_AFTER_MS) : 0;
}
