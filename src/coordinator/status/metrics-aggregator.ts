import { Histogram, type HistogramData } from '../../platform/metrics/histogram.js';
import { ensure } from '../../platform/collections.js';
import { Queue } from '../../platform/queue.js';
import type { TaskTotals } from '../../protocol/reports.js';
import type { LatencySummary } from '../../protocol/status.js';
import { taskId, type Unit } from '../../api/execution-graph.js';

const RECENT_MS = 5_000;
/** Two, because a node's previous process may only have been cut off, and may report again. */
const PROCESSES_PER_NODE = 2;
/** The key under which the totals of older processes are merged. */
const FORMER = '';
const COUNTS = ['received', 'sent', 'failed', 'filtered', 'dropped', 'evicted', 'expired'] as const;

function summarise(histogram: Histogram): LatencySummary {
  const { count, sum } = histogram;
  return { count, ...histogram.percentiles(), mean: count > 0 ? sum / count : null };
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

const latencyIn = (all: readonly TaskTotals[]): Histogram =>
  Histogram.of(all.flatMap(({ latency }) => latency ?? []));

function merged(all: readonly TaskTotals[]): TaskTotals {
  const histogram = latencyIn(all);
  return { ...sumOf(all), latency: histogram.count > 0 ? histogram.toData() : undefined };
}

/** Each task's counters and latency for the whole run, over all the processes that have run it. */
export class MetricsAggregator {
  /** By task, and then by process. */
  private readonly totals = new Map<string, Map<string, TaskTotals>>();
  /** By unit: the most instances that it has had. */
  private readonly instances = new Map<string, number>();
  /** By node, oldest first. */
  private readonly processes = new Map<string, Set<string>>();
  private readonly recent = new Queue<{ at: number; before?: HistogramData; after: HistogramData }>();

  record(node: string, process: string, report: ReadonlyMap<string, TaskTotals>, now: number): void {
    this.trackProcess(node, process);
    for (const [task, totals] of report) {
      const [unit, instance] = task.split('#') as [string, string];
      this.instances.set(unit, Math.max(this.instances.get(unit) ?? 0, Number(instance) + 1));
      const byProcess = ensure(this.totals, task, () => new Map());
      const before = byProcess.get(process);
      byProcess.set(process, totals);
      if (totals.latency && totals.sent !== before?.sent) {
        this.recent.push({ at: now, before: before?.latency, after: totals.latency });
      }
    }
    const newest = this.recent.last()?.at ?? now;
    while ((this.recent.peek()?.at ?? now) < newest - RECENT_MS) this.recent.shift();
  }

  /** With `parallelism`, the counters include those of the instances that a scale-in has merged into the task. */
  countersOf(task: string, parallelism = Infinity): Omit<TaskTotals, 'latency'> {
    return sumOf(this.totalsOf(task, parallelism));
  }

  latencyOf(units: readonly Pick<Unit, 'id'>[]): LatencySummary {
    return summarise(this.histogramOf(units));
  }

  histogramOf(units: readonly Pick<Unit, 'id'>[]): Histogram {
    return latencyIn(units.flatMap((unit) => this.totalsOf(taskId(unit, 0), 1)));
  }

  /** Over the few seconds before `now`, or by default before the latest result. */
  recentLatency(now = this.recent.last()?.at ?? 0): LatencySummary {
    const histogram = new Histogram();
    for (const { at, before, after } of this.recent) {
      if (at < now - RECENT_MS) continue;
      histogram.add(after);
      if (before) histogram.add(before, -1);
    }
    return summarise(histogram);
  }

  /** The totals of a task, and of every `stride`th instance of its unit after it. */
  private totalsOf(task: string, stride: number): TaskTotals[] {
    const [id, first] = task.split('#') as [string, string];
    const all: TaskTotals[] = [];
    for (let instance = Number(first); instance < (this.instances.get(id) ?? 0); instance += stride)
      all.push(...(this.totals.get(taskId({ id }, instance))?.values() ?? []));
    return all;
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
}
