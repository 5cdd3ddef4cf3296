import type { Logger } from '../../platform/logger.js';

const PROBLEMS_SHOWN = 10;

/** Counts what a feed has done, and tells of its first few problems. */
export class Tally {
  published = 0;
  failed = 0;

  constructor(private readonly log: Logger) {}

  fail(problem: string): void {
    if (++this.failed <= PROBLEMS_SHOWN) this.log('warn', problem);
  }
}
