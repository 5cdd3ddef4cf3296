// Shares the process's recent CPU time out among the implementations that ran. Meters keep wall times, which
// queueing inflates under overload, just when they are needed. So they only bound or divide what the kernel counted.
import type { ResourceSample, Work } from './observation.js';

const MEMORY_MS = 1_000;
const OTHERS_MEMORY_MS = 500;
/** An account with fewer recent tuples than this is closed. */
const NEGLIGIBLE = 0.01;
const SATURATED = 0.95;

/** For one input tuple. */
export interface Observed {
  mainThreadMs: number;
  offThreadMs: number;
  /** From the start to the end of its asynchronous call. */
  asyncMs: number;
  inputBytes: number;
  emittedBytes: number;
}

export interface Account {
  step: string;
  implementation: string;
  /** Tuples finished since the last review. */
  fresh: number;
  observed: Observed;
}

/** What an implementation is believed to use off the main thread, on how many cores at once, and how long it waits. */
type Belief = { offThreadMs: number; threads: number; waitMs: number };
export type Expectation = (step: string, implementation: string) => Belief | undefined;

interface Sums extends Work {
  fresh: number;
  /** About the shortest recent call, which is the one least hindered by others. */
  quickestMs: number;
}

/** The CPU time off the main thread that an implementation has a claim to, relative to the others. */
function claimOf(
  { finished, asyncMs, quickestMs }: Sums,
  belief: Belief | undefined,
  saturated: boolean,
): number {
  if (asyncMs === 0) return 0;
  if (!belief) return finished * quickestMs;
  const offThreadMs = Math.max(belief.offThreadMs, 0.01);
  // With no core to spare, every call queues for a thread, and its length says little.
  return (
    finished * offThreadMs * (saturated ? 1 : quickestMs / (offThreadMs / belief.threads + belief.waitMs))
  );
}

const AMOUNTS = ['finished', 'bytesIn', 'bytesOut', 'syncMs', 'asyncMs'] as const;
const NOTHING = {
  finished: 0,
  bytesIn: 0,
  bytesOut: 0,
  syncMs: 0,
  asyncMs: 0,
  fresh: 0,
  quickestMs: Infinity,
};

export class Accounts {
  /** In cores: other programs, and what this process spends outside its operators, in all and on the main thread. */
  readonly background = { others: 0, overhead: 0, mainOverhead: 0 };
  private readonly open = new Map<string, Sums>();
  private readonly recent = { ms: 0, ownMs: 0, mainMs: 0 };

  update(cpu: ResourceSample['cpu'], work: readonly Work[], ms: number, expected: Expectation): Account[] {
    this.record(cpu, work, ms);
    const { recent, background } = this;
    const saturated = recent.ownMs / recent.ms + background.others > SATURATED * cpu.limit;
    const rows = [...this.open.values()].map((sums) => {
      const belief = expected(sums.step, sums.implementation);
      return { sums, claim: claimOf(sums, belief, saturated), most: sums.asyncMs * (belief?.threads ?? 1) };
    });
    const claimed = rows.reduce((sum, { claim }) => sum + claim, 0);
    const offThreadPerClaim = claimed && (recent.ownMs - recent.mainMs) / claimed;

    let [mainLeft, offLeft] = [recent.mainMs, recent.ownMs - recent.mainMs];
    const accounts = rows.map(({ sums, claim, most }): Account => {
      const { step, implementation, fresh, finished } = sums;
      const offThreadMs = Math.min(most, claim * offThreadPerClaim);
      mainLeft -= sums.syncMs;
      offLeft -= offThreadMs;
      const observed = {
        mainThreadMs: sums.syncMs / finished,
        offThreadMs: offThreadMs / finished,
        asyncMs: sums.asyncMs / finished,
        inputBytes: sums.bytesIn / finished,
        emittedBytes: sums.bytesOut / finished,
      };
      return { step, implementation, fresh, observed };
    });
    background.mainOverhead = Math.max(0, mainLeft) / recent.ms;
    background.overhead = background.mainOverhead + Math.max(0, offLeft) / recent.ms;
    return accounts.filter(({ fresh }) => fresh > 0);
  }

  private record(cpu: ResourceSample['cpu'], work: readonly Work[], ms: number): void {
    const { recent, background, open } = this;
    const kept = Math.exp(-ms / MEMORY_MS);
    const main = Math.min(cpu.mainThreadRunning ?? cpu.mainThread, cpu.own);
    recent.ms = recent.ms * kept + ms;
    recent.ownMs = recent.ownMs * kept + cpu.own * ms;
    recent.mainMs = recent.mainMs * kept + main * ms;
    background.others += (cpu.others - background.others) * (1 - Math.exp(-ms / OTHERS_MEMORY_MS));

    for (const sums of open.values()) {
      for (const amount of AMOUNTS) sums[amount] *= kept;
      sums.fresh = 0;
      sums.quickestMs = Math.min(sums.quickestMs / Math.sqrt(kept), sums.asyncMs / sums.finished || 0);
    }
    // The main thread's wall time includes waits for a core.
    const running = main < cpu.mainThread ? main / cpu.mainThread : 1;
    for (const done of work) {
      const key = `${done.step}/${done.implementation}`;
      const sums = open.get(key) ?? { ...done, ...NOTHING };
      for (const amount of AMOUNTS) sums[amount] += done[amount] * (amount === 'syncMs' ? running : 1);
      sums.fresh += done.finished;
      sums.quickestMs = Math.min(sums.quickestMs, done.asyncMs / done.finished);
      open.set(key, sums);
    }
    for (const [key, { finished }] of open) if (finished < NEGLIGIBLE) open.delete(key);
  }
}
