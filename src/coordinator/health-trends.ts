// What is wrong by the way that counts move: a step that rejects its input, and a backlog that grows.
import { ensure } from '../platform/collections.js';
import { degraded, failing, type HealthFacts, STALL_MS, type Symptom } from './health-symptoms.js';

const NEARLY_ALL = 0.9;
/** A stray bad message on a quiet topic says nothing about the step. */
const LEAST_REJECTIONS = 3;
const LEAST_BACKLOG = 100;
/** A backlog grows if it is higher in each of so many looks than in any of as many before them. */
const BACKLOG_LOOKS = 5;

/** Whether a step rejects nearly all of its input. With no input, the last answer stands. */
class RejectionTrend {
  private totals = { handled: 0, failed: 0 };
  /** What the totals grew by, in the looks of the last `STALL_MS` at which they did. */
  private recent: { at: number; handled: number; failed: number }[] = [];
  private streak: { since: number; failed: number } | undefined;

  /** Returns for how long it has, or undefined if it does not. */
  update({ handled, failed }: HealthFacts['steps'][number], at: number): number | undefined {
    const growth = { at, handled: handled - this.totals.handled, failed: failed - this.totals.failed };
    this.totals = { handled, failed };
    this.recent = this.recent.filter((look) => at - look.at < STALL_MS);
    if (growth.handled > 0 || growth.failed > 0) this.recent.push(growth);
    if (this.streak) this.streak.failed += growth.failed;
    if (this.recent.length > 0) this.judge();
    return this.streak && this.streak.failed >= LEAST_REJECTIONS ? at - this.streak.since : undefined;
  }

  private judge(): void {
    const { recent } = this;
    const sum = (field: 'handled' | 'failed'): number => recent.reduce((all, look) => all + look[field], 0);
    if (recent.at(-1)!.failed <= 0 || sum('failed') < NEARLY_ALL * sum('handled')) this.streak = undefined;
    else this.streak ??= { since: recent.find(({ failed }) => failed > 0)!.at, failed: sum('failed') };
  }
}

/** Whether a backlog grows. Once it has, it counts until half of it is gone. */
class BacklogTrend {
  private readonly looks: number[] = [];
  private peak = 0;

  update(backlog: number): boolean {
    const { looks } = this;
    if (looks.push(backlog) > 2 * BACKLOG_LOOKS) looks.shift();
    const grows =
      looks.length === 2 * BACKLOG_LOOKS &&
      Math.min(...looks.slice(BACKLOG_LOOKS)) > Math.max(LEAST_BACKLOG, ...looks.slice(0, BACKLOG_LOOKS));
    const lingers = this.peak > 0 && backlog > this.peak / 2;
    this.peak = grows || lingers ? Math.max(this.peak, backlog) : 0;
    return this.peak > 0;
  }
}

export class Trends {
  private readonly rejections = new Map<string, RejectionTrend>();
  private readonly backlogs = new Map<string, BacklogTrend>();

  *symptomsOf({ steps, logs, now, monotonic }: HealthFacts): Iterable<Symptom> {
    for (const counts of steps) {
      const { step, reason } = counts;
      const forMs = ensure(this.rejections, step, () => new RejectionTrend()).update(counts, monotonic);
      if (forMs === undefined || forMs < STALL_MS) continue;
      const message = `${step} rejects nearly all of its input${reason ? `: ${reason}` : ''}`;
      yield failing('step-rejecting', message, { step, since: now - forMs, graceMs: 0 });
    }
    for (const { step, node, backlog } of logs) {
      if (!ensure(this.backlogs, `${step} ${node}`, () => new BacklogTrend()).update(backlog)) continue;
      const message = `the backlog of ${step} has grown to ${backlog} records`;
      yield degraded('backlog-growing', message, { step, node });
    }
  }
}
