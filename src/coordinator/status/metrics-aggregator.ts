import { Histogram, type HistogramData } from '../../platform/metrics/histogram.js';
import { ensure } from '../../platform/collections.js';
import { Queue } from '../../platform/queue.js';
import type { TaskTotals } from '../../protocol/reports.js';
import type { LatencySummary } from '../../protocol/status.js';

const RECENT_MS = 5_000;
/** Two, because a node's previous process may only have been cut off, and may report again. */
const PROCESSES_PER_NODE = 2;
/** The key under which the totals of older processes are merged. */
const FORMER = '';
const COUNTS = ['received', 'sent', 'failed', 'filtered', 'dropped', 'evicted', 'expired'] as const;

function summarise(histogram: Histogram): LatencySummary {
  const { count, sum } = histogram;
  const [p50, p99, max] = [histogram.quantile(0.5), histogram.quantile(0.99), histogram.quantile(1)];
  return { count, p50, p99, max, mean: count > 0 ? sum / count : null };
}

function sumOf(all: readonly TaskTotals[]): Omit<TaskTotals, 'latency'> {
  const sum = { received: 0, sent: 0, failed: 0, filtered: 0, dropped: 0, evicted: 0, expired: 0 };
  const drops = new Map<string, number>();
  for (const totals of all) {
    for (const name of COUNTS) sum[name] += totals[name];
    for (const [reason, count] of Object.entries(totals.drops))
      drops.set(reason, (drops.get(reason) ?? 0) + count);
  }
  return { ...sum, drops: Object.fromEntries(drops) };
}

function latencyIn(all: readonly TaskTotals[]): Histogram {
  const histogram = new Histogram();
  for (const { latency } of all) if (latency) histogram.add(latency);
  return histogram;
}

function merged(all: readonly TaskTotals[]): TaskTotals {
  const histogram = latencyIn(all);
  return { ...sumOf(all), latency: histogram.count > 0 ? histogram.toData() : undefined };
}

/** Each task's counters and latency for the whole run, over all the processes that have run it. */
export class MetricsAggregator {
  /** By task, and then by process. */
  private readonly totals = new Map<string, Map<string, TaskTotals>>();
  /** By node, oldest first. */
  private readonly processes = new Map<string, Set<string>>();
  private readonly recent = new Queue<{ at: number; before?: HistogramData; after: HistogramData }>();

  record(node: string, process: string, report: ReadonlyMap<string, TaskTotals>, now: number): void {
    this.trackProcess(node, process);
    for (const [task, totals] of report) {
      const byProcess = ensure(this.totals, task, () => new Map());
      const before = byProcess.get(process);
      byProcess.set(process, totals);
      if (totals.latency && totals.sent !== before?.sent) {
        this.recent.push({ at: now, before: before?.latency, after: totals.latency });
      }
    }
    this.forgetOld(now);
  }

  countersOf(task: string): Omit<TaskTotals, 'latency'> {
    return sumOf(this.totalsOf(task));
  }

  latencyOf(tasks: readonly string[]): LatencySummary {
    return summarise(latencyIn(tasks.flatMap((task) => this.totalsOf(task))));
  }

  recentLatency(now: number): LatencySummary {
    this.forgetOld(now);
    const histogram = new Histogram();
    for (const { before, after } of this.recent) {
      histogram.add(after);
      if (before) histogram.add(before, -1);
    }
    return summarise(histogram);
  }

  private totalsOf(task: string): TaskTotals[] {
    return [...(this.totals.get(task)?.values() ?? [])];
  }

  /** Merges the totals of a node's older processes, so that a crash loop does not use ever more memory. */
  private trackProcess(node: string, process: string): void {
    const known = ensure(this.processes, node, () => new Set());
    known.delete(process);
    if (known.add(process).size <= PROCESSES_PER_NODE) return;
    const oldest = [...known][0]!;
    known.delete(oldest);
    for (const byProcess of this.totals.values()) {
      if (!byProcess.has(oldest)) continue;
      byProcess.set(FORMER, merged([FORMER, oldest].flatMap((key) => byProcess.get(key) ?? [])));
      byProcess.delete(oldest);
    }
  }

  private forgetOld(now: number): void {
    while ((this.recent.peek()?.at ?? now) < now - RECENT_MS) this.recent.shift();
  }
}
