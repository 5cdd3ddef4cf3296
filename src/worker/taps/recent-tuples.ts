import type { Clock } from '../../platform/clock.js';
import type { TupleSample } from '../../protocol/taps.js';
import { keyText } from '../../state/query/key-text.js';
import { preview, withTextPayload } from '../preview.js';
import { detached } from './values.js';

const KEPT = 20;
const SAMPLES_A_SECOND = 10;
const MAX_KEY = 200;
const MAX_JSON = 4_000;

/**
 * The latest tuples at one side of a step: all of a slow stream, and a few each second of a fast one. They are kept
 * as short texts, since a value may be large, and a later step may change it.
 */
export class RecentTuples {
  private readonly samples: TupleSample[] = [];
  private left = 0;
  private refilledAt = -Infinity;
  /** The arrival time of the last tuple for which the clock was read. */
  private checkedTime = -Infinity;

  constructor(private readonly clock: Clock) {}

  offer(value: unknown, key: string, time: number): void {
    // Most tuples of a fast stream end here, and cost no reading of the clock.
    if (this.left === 0 && Math.abs(time - this.checkedTime) < 100) return;
    this.checkedTime = time;
    const now = this.clock.monotonic();
    if (now - this.refilledAt >= 1_000) [this.left, this.refilledAt] = [SAMPLES_A_SECOND, now];
    if (this.left === 0) return;
    this.left--;
    const whole = JSON.stringify(preview(withTextPayload(value)));
    const json = whole.length > MAX_JSON ? detached(`${whole.slice(0, MAX_JSON)}…`) : whole;
    if (this.samples.push({ time, key: detached(keyText(key).slice(0, MAX_KEY)), json }) > KEPT)
      this.samples.shift();
  }

  /** Newest first. */
  latest(limit: number): TupleSample[] {
    return this.samples.slice(-limit).reverse();
  }
}
