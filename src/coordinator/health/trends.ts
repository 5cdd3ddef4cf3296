// Symptoms that show only over several snapshots: a step that rejects its input, and a backlog that grows.
import { ensure } from '../../platform/collections.js';
import { degraded, failing, STALL_MS, type Symptom } from './symptoms.js';
import type { HealthSnapshot } from './snapshot.js';

const NEARLY_ALL = 0.9;
/** A stray bad message on a quiet topic says nothing about the step. */
const MIN_REJECTIONS = 3;
const MIN_BACKLOG = 100;
/** A backlog is growing if each of this many samples is higher than all of the same number before them. */
const BACKLOG_SAMPLES = 5;

/** Detects a step that rejects nearly all of its input. While there is no input, the last answer stands. */
class RejectionTrend {
  private totals = { handled: 0, failed: 0 };
  /** The increases of the totals within the last `STALL_MS`. */
  private recent: { at: number; handled: number; failed: number }[] = [];
  private streak: { since: number; failed: number } | undefined;

  /** Returns how long the step has been rejecting its input, or `undefined` if it is not. */
  update({ handled, failed }: HealthSnapshot['steps'][number], at: number): number | undefined {
    const growth = { at, handled: handled - this.totals.handled, failed: failed - this.totals.failed };
    this.totals = { handled, failed };
    this.recent = this.recent.filter((sample) => at - sample.at < STALL_MS);
    if (growth.handled > 0 || growth.failed > 0) this.recent.push(growth);
    if (this.streak) this.streak.failed += growth.failed;
    if (this.recent.length > 0) this.updateStreak();
    return this.streak && this.streak.failed >= MIN_REJECTIONS ? at - this.streak.since : undefined;
  }

  private updateStreak(): void {
    const { recent } = this;
    const sum = (field: 'handled' | 'failed'): number =>
      recent.reduce((all, sample) => all + sample[field], 0);
    if (recent.at(-1)!.failed <= 0 || sum('failed') < NEARLY_ALL * sum('handled')) this.streak = undefined;
    else this.streak ??= { since: recent.find(({ failed }) => failed > 0)!.at, failed: sum('failed') };
  }
}

/** Detects a growing backlog. The symptom lasts until the backlog has fallen to half of its peak. */
class BacklogTrend {
  private readonly samples: number[] = [];
  private peak = 0;

  update(backlog: number): boolean {
    const { samples } = this;
    if (samples.push(backlog) > 2 * BACKLOG_SAMPLES) samples.shift();
    const grows =
      samples.length === 2 * BACKLOG_SAMPLES &&
      Math.min(...samples.slice(BACKLOG_SAMPLES)) >
        Math.max(MIN_BACKLOG, ...samples.slice(0, BACKLOG_SAMPLES));
    const lingers = this.peak > 0 && backlog > this.peak / 2;
    this.peak = grows || lingers ? Math.max(this.peak, backlog) : 0;
    return this.peak > 0;
  }
}

export class Trends {
  private readonly rejections = new Map<string, RejectionTrend>();
  private readonly backlogs = new Map<string, BacklogTrend>();

  *symptomsOf({ steps, logs, now, monotonic }: HealthSnapshot): Iterable<Symptom> {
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
