// What keeps one unit from being rescaled back and forth.
import type { Choice } from './policy.js';

/** A unit scales in once it has had too many instances for this long. The wait doubles each time that was a mistake. */
const CALM_MS = { first: 30_000, most: 600_000 };
/** At the start of that wait, the measurements still show the load falling. */
const FALLING_MS = 5_000;
/** How long a scale-in can turn out to be a mistake, and how long a futile scale-out is not tried again. */
const MEMORY_MS = 600_000;
/** A scale-out is judged by the first overload within this time, and was futile unless it raised the throughput so much. */
const TRIAL = { ms: 60_000, gain: 1.1 };

export class Pacing {
  private waitMs = CALM_MS.first;
  private scaledInAt = -Infinity;
  /** Since when fewer instances would do, and the most that were needed since. */
  private calm: { since: number; peak: Choice } | undefined;
  private trial: { until: number; instances: number; throughput: number } | undefined;
  private ceiling = { until: -Infinity, instances: Infinity };

  /** The number of instances beyond which more have not helped lately. */
  ceilingAt(now: number): number {
    return now < this.ceiling.until ? this.ceiling.instances : Infinity;
  }

  /** `before` is given if the scale-out is to be judged by its throughput. */
  onScaleOut(now: number, before?: { instances: number; throughput: number }): void {
    const wasMistake = now - this.scaledInAt < MEMORY_MS;
    if (this.scaledInAt > -Infinity)
      this.waitMs = wasMistake ? Math.min(2 * this.waitMs, CALM_MS.most) : CALM_MS.first;
    this.scaledInAt = -Infinity;
    this.calm = undefined;
    this.trial = before && { ...before, until: now + TRIAL.ms };
  }

  /** Call while the unit's calls are its limit. If they only got slower with more instances, this sets the ceiling. */
  onOverload(now: number, throughput: number): void {
    const { trial } = this;
    this.trial = undefined;
    if (trial && now < trial.until && throughput < TRIAL.gain * trial.throughput)
      this.ceiling = { until: now + MEMORY_MS, instances: trial.instances };
  }

  /** Call once a second with the smaller size that would do, if any. Returns the size to take, once it is time. */
  dueScaleIn(now: number, smaller: Choice | undefined): Choice | undefined {
    if (!smaller) return (this.calm = undefined);
    const calm = (this.calm ??= { since: now, peak: smaller });
    if (now - calm.since < FALLING_MS || smaller.instances >= calm.peak.instances) calm.peak = smaller;
    if (now - calm.since < this.waitMs) return undefined;
    [this.calm, this.trial, this.scaledInAt] = [undefined, undefined, now];
    return calm.peak;
  }
}
