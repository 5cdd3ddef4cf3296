// Divides the process's recent CPU time among the implementations that ran. Meters record wall times, which queueing
// inflates under overload. So the total comes from the kernel, and wall times only set each implementation's share.
import { SATURATED } from './neighbours.js';
import type { ResourceSample, Work } from './observation.js';

const DECAY_MS = 1_000;
/** An implementation with fewer recent tuples than this is forgotten. */
const NEGLIGIBLE = 0.01;

/** The observed cost of one input tuple. */
export interface Observed {
  mainThreadMs: number;
  offThreadMs: number;
  /** From the start to the end of its asynchronous call. */
  asyncMs: number;
  inputBytes: number;
  emittedBytes: number;
}

export interface AttributedCost {
  step: string;
  implementation: string;
  /** Tuples finished since the last review. */
  newTuples: number;
  observed: Observed;
}

/** An implementation's expected CPU time off the main thread, how many cores it uses at once, and how long it waits. */
type ExpectedCost = { offThreadMs: number; threads: number; waitMs: number };
export type Expectation = (step: string, implementation: string) => ExpectedCost | undefined;

interface Sums extends Work {
  newTuples: number;
  /** Roughly the shortest recent call, which is the one that queued least. */
  quickestMs: number;
}

/** An implementation's relative share of the CPU time that was spent off the main thread. */
function weightOf(
  { finished, asyncMs, quickestMs }: Sums,
  expected: ExpectedCost | undefined,
  saturated: boolean,
): number {
  if (asyncMs === 0) return 0;
  if (!expected) return finished * quickestMs;
  const offThreadMs = Math.max(expected.offThreadMs, 0.01);
  // With no core to spare, every call queues for a thread, so a call's duration says little about its CPU time.
  return (
    finished * offThreadMs * (saturated ? 1 : quickestMs / (offThreadMs / expected.threads + expected.waitMs))
  );
}

const AMOUNTS = ['finished', 'bytesIn', 'bytesOut', 'syncMs', 'asyncMs'] as const;
const NOTHING = {
  finished: 0,
  bytesIn: 0,
  bytesOut: 0,
  syncMs: 0,
  asyncMs: 0,
  newTuples: 0,
  quickestMs: Infinity,
};

export class CpuAttribution {
  /** In cores: what this process spends outside its operators, in all and on the main thread. */
  readonly background = { overhead: 0, mainOverhead: 0 };
  private readonly byImplementation = new Map<string, Sums>();
  private readonly recent = { ms: 0, ownMs: 0, mainMs: 0 };

  update(
    cpu: ResourceSample['cpu'],
    work: readonly Work[],
    ms: number,
    expectation: Expectation,
    othersCores: number,
  ): AttributedCost[] {
    this.record(cpu, work, ms);
    const { recent, background } = this;
    const saturated = recent.ownMs / recent.ms + othersCores > SATURATED * cpu.limit;
    const rows = [...this.byImplementation.values()].map((sums) => {
      const expected = expectation(sums.step, sums.implementation);
      return {
        sums,
        weight: weightOf(sums, expected, saturated),
        most: sums.asyncMs * (expected?.threads ?? 1),
      };
    });
    const totalWeight = rows.reduce((sum, { weight }) => sum + weight, 0);
    const offThreadPerWeight = totalWeight && (recent.ownMs - recent.mainMs) / totalWeight;

    let [mainLeft, offLeft] = [recent.mainMs, recent.ownMs - recent.mainMs];
    const costs = rows.map(({ sums, weight, most }): AttributedCost => {
      const { step, implementation, newTuples, finished } = sums;
      const offThreadMs = Math.min(most, weight * offThreadPerWeight);
      mainLeft -= sums.syncMs;
      offLeft -= offThreadMs;
      const observed = {
        mainThreadMs: sums.syncMs / finished,
        offThreadMs: offThreadMs / finished,
        asyncMs: sums.asyncMs / finished,
        inputBytes: sums.bytesIn / finished,
        emittedBytes: sums.bytesOut / finished,
      };
      return { step, implementation, newTuples, observed };
    });
    background.mainOverhead = Math.max(0, mainLeft) / recent.ms;
    background.overhead = background.mainOverhead + Math.max(0, offLeft) / recent.ms;
    return costs.filter(({ newTuples }) => newTuples > 0);
  }

  private record(cpu: ResourceSample['cpu'], work: readonly Work[], ms: number): void {
    const { recent, byImplementation } = this;
    const kept = Math.exp(-ms / DECAY_MS);
    const main = Math.min(cpu.mainThreadRunning ?? cpu.mainThread, cpu.own);
    recent.ms = recent.ms * kept + ms;
    recent.ownMs = recent.ownMs * kept + cpu.own * ms;
    recent.mainMs = recent.mainMs * kept + main * ms;

    for (const sums of byImplementation.values()) {
      for (const amount of AMOUNTS) sums[amount] *= kept;
      sums.newTuples = 0;
      sums.quickestMs = Math.min(sums.quickestMs / Math.sqrt(kept), sums.asyncMs / sums.finished || 0);
    }
    // The main thread's wall time includes waits for a core.
    const running = main < cpu.mainThread ? main / cpu.mainThread : 1;
    for (const done of work) {
      const key = `${done.step}/${done.implementation}`;
      const sums = byImplementation.get(key) ?? { ...done, ...NOTHING };
      for (const amount of AMOUNTS) sums[amount] += done[amount] * (amount === 'syncMs' ? running : 1);
      sums.newTuples += done.finished;
      sums.quickestMs = Math.min(sums.quickestMs, done.asyncMs / done.finished);
      byImplementation.set(key, sums);
    }
    for (const [key, { finished }] of byImplementation)
      if (finished < NEGLIGIBLE) byImplementation.delete(key);
  }
}
