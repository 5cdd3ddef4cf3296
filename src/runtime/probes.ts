import type { Tuple } from './tuple.js';

/** After this many probes have failed in a row, the results that wait may all be bad. */
const MISSES_BEFORE_REPEAT = 3;
/** More results than wait in a sink's queues. */
const MAX_SKIP = 4_000;

/**
 * Chooses the later results with which a stuck sink is probed, and remembers those that got through, so that they
 * are not written twice. The exception is a probe that an earlier result of its key has followed: it is written again
 * in its turn, so that the last write of a key is always its newest result.
 */
export class Probes {
  /** Probes that were written ahead of their turn. */
  private readonly ahead = new Set<Tuple>();
  private readonly failed = new WeakSet<Tuple>();
  private misses = 0;
  /** How many results to pass over. The number grows with each failure, since bad results come in runs. */
  private skip = 0;

  /** Prefers a later result that has not been tried. `repeat` is a delivered result to fall back on. */
  choose(later: readonly Tuple[], repeat: Tuple | undefined): Tuple | undefined {
    const unwritten = later.filter((tuple) => !this.ahead.has(tuple));
    const untried = unwritten.filter((tuple) => !this.failed.has(tuple));
    if (repeat && (untried.length === 0 || this.misses % (MISSES_BEFORE_REPEAT + 1) === MISSES_BEFORE_REPEAT))
      return repeat;
    const choices = untried.length > 0 ? untried : unwritten;
    return choices[this.skip] ?? choices.at(-1);
  }

  onFailure(probe: Tuple): void {
    this.failed.add(probe);
    this.misses++;
    this.skip = this.skip < MAX_SKIP ? 4 * this.skip + 3 : 0;
  }

  onSuccess(probe: Tuple, later: readonly Tuple[]): void {
    this.misses = 0;
    const index = later.indexOf(probe);
    if (index < 0) return;
    this.ahead.add(probe);
    for (const tuple of later.slice(index + 1)) if (tuple.key === probe.key) this.ahead.delete(tuple);
  }

  /** Takes a batch whose turn has come, and returns its results that still have to be written. */
  unwritten(batch: Tuple[]): Tuple[] {
    if (this.ahead.size === 0) return batch;
    const keys = new Set<string>();
    return batch.filter((tuple) => {
      if (this.ahead.delete(tuple) && !keys.has(tuple.key)) return false;
      keys.add(tuple.key);
      return true;
    });
  }

  /** These results have been written in their turn. */
  onWritten(batch: readonly Tuple[]): void {
    this.skip = 0;
    if (this.ahead.size === 0) return;
    const keys = new Set(batch.map(({ key }) => key));
    for (const tuple of this.ahead) if (keys.has(tuple.key)) this.ahead.delete(tuple);
  }
}
