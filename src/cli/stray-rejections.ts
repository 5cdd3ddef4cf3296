import { systemClock } from '../platform/clock.js';
import { messageOf } from '../platform/errors.js';
import type { Logger } from '../platform/logger.js';
import { Throttle } from '../platform/throttle.js';

const WINDOW_MS = 30_000;
const WARNINGS_A_WINDOW = 5;

/** A promise that a topology's own code leaves behind, as `tap(async …)` does, must not end the process. */
export function warnOfStrayRejections(log: Logger): void {
  const sameText = new Throttle(systemClock, 1, WINDOW_MS);
  const any = new Throttle(systemClock, WARNINGS_A_WINDOW, WINDOW_MS);
  process.on('unhandledRejection', (reason) => {
    const message = `a promise failed with nothing waiting for it: ${messageOf(reason)}; in a step, use context.async`;
    if (sameText.admits(message) && any.admits()) log('warn', message);
  });
}
