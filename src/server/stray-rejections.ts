import { systemClock } from '../platform/clock.js';
import { messageOf } from '../platform/errors.js';
import type { Logger } from '../platform/logger.js';
import { Throttle } from '../platform/throttle.js';

const WINDOW_MS = 30_000;
const WARNINGS_PER_WINDOW = 5;

/** An unhandled rejection in a topology's own code, as from `tap(async …)`, must not end the process. */
export function warnOfStrayRejections(log: Logger): void {
  const sameText = new Throttle(systemClock, 1, WINDOW_MS);
  const any = new Throttle(systemClock, WARNINGS_PER_WINDOW, WINDOW_MS);
  process.on('unhandledRejection', (reason) => {
    const message = `a promise failed with nothing waiting for it: ${messageOf(reason)}; in a step, use context.async`;
    if (sameText.admits(message) && any.admits()) log('warn', message);
  });
}
