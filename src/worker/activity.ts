// From meters, which only grow, to what a heartbeat reports.
import type { Meter } from '../platform/metrics/meter.js';
import type { TaskActivity, TaskTotals, WorkReport } from '../protocol/reports.js';
import type { EdgeStatus } from '../protocol/status.js';
import { OperatorTask } from '../runtime/operator-task.js';
import { SinkTask } from '../runtime/sink-task.js';
import type { Task } from '../runtime/task.js';
import type { Deployment } from './deployment.js';
import type { Arrivals } from './link.js';
import { LogReaderTask } from './logs/log-reader-task.js';
import { preview } from './preview.js';

/** Rates over a shorter span would be mostly noise. */
const LEAST_SPAN_MS = 500;

export function totalsOf({
  received,
  sent,
  failed,
  dropped,
  drops,
  evicted,
  expired,
  latency,
}: Meter): TaskTotals {
  const books = { received, sent, failed, dropped, drops: Object.fromEntries(drops) };
  return { ...books, evicted, expired, latency: latency?.toData() };
}

/** How counters grew in the latest span that was long enough. */
class Growth<Name extends string> {
  by: Record<Name, number>;
  spanMs = LEAST_SPAN_MS;

  constructor(
    private last: Record<Name, number>,
    private lastAt: number,
  ) {
    this.by = this.since(last);
  }

  update(counters: Record<Name, number>, now: number): this {
    if (now - this.lastAt < LEAST_SPAN_MS) return this;
    [this.by, this.spanMs] = [this.since(counters), now - this.lastAt];
    [this.last, this.lastAt] = [counters, now];
    return this;
  }

  perSecond(name: Name): number {
    return (1_000 * this.by[name]) / this.spanMs;
  }

  private since(counters: Record<Name, number>): Record<Name, number> {
    const grown = (Object.keys(counters) as Name[]).map((name) => [
      name,
      Math.max(0, counters[name] - this.last[name]),
    ]);
    return Object.fromEntries(grown) as Record<Name, number>;
  }
}

const mean = (sum: number, count: number): number => (count > 0 ? sum / count : 0);

export class ActivityTracker {
  private readonly growth = new WeakMap<object, Growth<string>>();

  report(deployments: readonly Deployment[], now: number): Pick<WorkReport, 'activity' | 'edges'> {
    const activity = new Map<string, TaskActivity>();
    for (const [{ id, isHead }, task] of deployments.flatMap(({ tasks }) => [...tasks])) {
      // A buffer's two sides share an id and a meter, and the reading side speaks for both.
      if (isHead || !activity.has(id)) activity.set(id, this.activityOf(task, now));
    }
    return {
      activity,
      edges: deployments.flatMap(({ arrivals }) => arrivals.map((end) => this.edgeOf(end, now))),
    };
  }

  private grown<Name extends string>(
    subject: object,
    counters: Record<Name, number>,
    now: number,
  ): Growth<Name> {
    if (!this.growth.has(subject)) this.growth.set(subject, new Growth<string>(counters, now));
    return this.growth.get(subject)!.update(counters, now);
  }

  private activityOf(task: Task, now: number): TaskActivity {
    const { meter } = task;
    const { received, sent, waitMs, syncMs, asyncMs, asyncBusyMs, bytesIn, bytesOut } = meter;
    const growth = this.grown(
      task,
      { received, sent, waitMs, syncMs, asyncMs, asyncBusyMs, bytesIn, bytesOut },
      now,
    );
    const { by } = growth;
    const operator = task instanceof OperatorTask ? task : undefined;
    const isHead = task instanceof LogReaderTask;
    return {
      implementation: operator?.implementation ?? '',
      inputRate: growth.perSecond('received'),
      outputRate: growth.perSecond('sent'),
      queued: task.queued,
      waitMs: mean(by.waitMs, isHead ? by.sent : by.received),
      serviceMs: mean(by.syncMs + by.asyncMs, by.received),
      syncMs: mean(by.syncMs, by.received),
      busy: Math.min(1, Math.max(by.syncMs, by.asyncBusyMs) / growth.spanMs),
      outputBytes: isHead ? mean(by.bytesIn, by.received) : mean(by.bytesOut, by.sent),
      keys: operator?.store?.size ?? 0,
      outOfTurn: meter.outOfTurn,
      latest: task instanceof SinkTask ? meter.latest.map((value) => preview(value)) : undefined,
      stalled: task instanceof SinkTask ? task.stalled : undefined,
      stateError: operator?.store?.writeError,
    };
  }

  private edgeOf(arrivals: Arrivals, now: number): EdgeStatus {
    const { channel, inlet, frames, transitMs } = arrivals;
    const growth = this.grown(arrivals, { tuples: inlet.taken, frames, transitMs }, now);
    const rate = growth.perSecond('tuples');
    return {
      from: channel.from,
      to: channel.to,
      rate,
      transitMs: rate > 0 ? mean(growth.by.transitMs, growth.by.frames) : 0,
    };
  }
}
