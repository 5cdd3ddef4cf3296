// V8 doubles its young generation whenever enough objects have survived it, so a process that lives long enough ends
// up with two semi-spaces of 16 MB, whatever it does. That is about half of the memory of a small process.
import { PerformanceObserver } from 'node:perf_hooks';
import { setFlagsFromString } from 'node:v8';

/**
 * Collections are costly once they take this share of the time and are this frequent, measured over at least this
 * long. Rarer ones spend their time on objects that live long, which a larger young generation would not spare them.
 */
const COSTLY = { share: 0.05, perSecond: 30, overMs: 500 };

function tune(isCostly: boolean): void {
  setFlagsFromString(`--semi-space-growth-factor=${isCostly ? 2 : 1}`);
  // A small collection is over sooner than other threads can be woken to help with it.
  setFlagsFromString(isCostly ? '--parallel-scavenge' : '--no-parallel-scavenge');
}

/** Lets the young generation grow only while collections are costly. Call once, before loading much code. */
export function growHeapOnDemand(): void {
  let since: number | undefined;
  let [spentMs, count] = [0, 0];
  tune(false);
  new PerformanceObserver((list) => {
    for (const { startTime, duration } of list.getEntries()) {
      spentMs += duration;
      count++;
      const elapsedMs = startTime + duration - (since ??= startTime);
      if (elapsedMs < COSTLY.overMs) continue;
      tune(spentMs > COSTLY.share * elapsedMs && count > (COSTLY.perSecond * elapsedMs) / 1_000);
      [since, spentMs, count] = [startTime + duration, 0, 0];
    }
  }).observe({ type: 'gc' });
}
