import type { Clock } from '../clock.js';

/** A running total of the time that this thread has waited for work. On a virtual clock, work takes no time. */
export const idleMs = (clock: Clock): number => clock.idleMs?.() ?? clock.monotonic();
