import { Histogram, type HistogramData } from '../platform/metrics/histogram.js';
import { ensure } from '../platform/collections.js';
import { Queue } from '../platform/queue.js';
import type { TaskTotals } from '../protocol/reports.js';
import type { LatencySummary } from '../protocol/status.js';

const RECENT_MS = 5_000;
/** A node's process before its latest may only have been cut off, and may report again. */
const PROCESSES_A_NODE = 2;
/** Stands for all the processes whose books have been added up. */
const FORMER = '';
const COUNTS = ['received', 'sent', 'failed', 'dropped', 'evicted', 'expired'] as const;

export function summarise(histogram: Histogram): LatencySummary {
  const { count, sum } = histogram;
  const [p50, p99, max] = [histogram.quantile(0.5), histogram.quantile(0.99), histogram.quantile(1)];
  return { count, p50, p99, max, mean: count > 0 ? sum / count : null };
}

function sumOf(all: readonly TaskTotals[]): Omit<TaskTotals, 'latency'> {
  const sum = { received: 0, sent: 0, failed: 0, dropped: 0, evicted: 0, expired: 0 };
  const drops = new Map<string, number>();
  for (const totals of all) {
    for (const name of COUNTS) sum[name] += totals[name];
    for (const [reason, count] of Object.entries(totals.drops))
      drops.set(reason, (drops.get(reason) ?? 0) + count);
  }
  return { ...sum, drops: Object.fromEntries(drops) };
}

function merged(all: readonly TaskTotals[]): TaskTotals {
  const histogram = new Histogram();
  for (const { latency } of all) if (latency) histogram.add(latency);
  return { ...sumOf(all), latency: histogram.count > 0 ? histogram.toData() : undefined };
}

/** Each task's books for the whole run, over all the processes that it has been in. */
export class MetricsAggregator {
  /** By task, and then by process. */
  private readonly totals = new Map<string, Map<string, TaskTotals>>();
  /** By node, oldest first. */
  private readonly processes = new Map<string, Set<string>>();
  private readonly recent = new Queue<{ at: number; before?: HistogramData; after: HistogramData }>();

  record(node: string, process: string, report: ReadonlyMap<string, TaskTotals>, now: number): void {
    this.noteProcess(node, process);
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

  booksOf(task: string): Omit<TaskTotals, 'latency'> {
    return sumOf([...(this.totals.get(task)?.values() ?? [])]);
  }

  latencyOf(tasks: readonly string[]): LatencySummary {
    const histogram = new Histogram();
    for (const task of tasks) {
      for (const { latency } of this.totals.get(task)?.values() ?? []) if (latency) histogram.add(latency);
    }
    return summarise(histogram);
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

  /** A node that keeps crashing must not fill the ledger, so the books of its earlier processes become one. */
  private noteProcess(node: string, process: string): void {
    const known = ensure(this.processes, node, () => new Set());
    known.delete(process);
    if (known.add(process).size <= PROCESSES_A_NODE) return;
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
