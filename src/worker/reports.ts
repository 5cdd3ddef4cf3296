// What a heartbeat reports: the node's use of resources, and the totals and recent rates of a job's tasks.
import { idleMs } from '../platform/metrics/idle-time.js';
import type { Meter } from '../platform/metrics/meter.js';
import { RecentMean } from '../platform/metrics/recent-mean.js';
import type { NodeReport, TaskActivity, TaskTotals, WorkReport } from '../protocol/reports.js';
import type { EdgeStatus, ResourceUse } from '../protocol/status.js';
import { OperatorTask } from '../runtime/operator-task.js';
import { SinkTask } from '../runtime/sink-task.js';
import type { Task } from '../runtime/task.js';
import { ClusterClock } from './cluster-clock.js';
import type { WorkerContext } from './context.js';
import type { LoadedJob } from './loaded-job.js';
import type { InboundChannel } from './link.js';
import { LogReaderTask } from './logs/log-reader-task.js';
import { preview } from './preview.js';
import type { RegionTasks } from './region-tasks.js';

/** Rates over a shorter span would be mostly noise. */
const LEAST_SPAN_MS = 500;

/** Keeps 13 significant bits, or about four digits. The rest is noise, and would not compress. */
function rounded(value: number): number {
  const scale = 2 ** (12 - Math.floor(Math.log2(Math.abs(value))));
  return Math.round(value * scale) / scale || value;
}

const roundedFields = <T extends object>(fields: T): T =>
  Object.fromEntries(
    Object.entries(fields).map(([name, value]) => [name, typeof value === 'number' ? rounded(value) : value]),
  ) as T;

export function nodeReport(
  { platform, endpoint, clock, coordinator }: WorkerContext,
  version?: LoadedJob,
): NodeReport {
  const { cpu, memory } = platform.resources.sample();
  const percent = (part: number, whole: number): number => Math.round((1_000 * part) / whole) / 10;
  const use = ({ own, others, limit }: typeof memory, threshold: number): ResourceUse => {
    return { own: percent(own, limit), others: percent(others, limit), threshold };
  };
  return {
    cpu: use(cpu, coordinator.settings.cpuThreshold),
    ram: use(memory, coordinator.settings.ramThreshold),
    rssBytes: memory.own,
    refused: endpoint.refused,
    thread: { at: Math.round(platform.clock.monotonic()), idleMs: Math.round(idleMs(platform.clock)) },
    traffic: [...endpoint.traffic].map(([address, { bytes, messages }]) => [address, bytes, messages]),
    links: endpoint.links.map(([address, link]) => [address, roundedFields(link.estimate())]),
    overloaded: version?.selector.overloaded ?? false,
    clock: clock instanceof ClusterClock ? clock.status() : { offset: 0, uncertainty: 0 },
  };
}

function totalsOf(meter: Meter): TaskTotals {
  const { received, sent, failed, filtered, dropped, evicted, expired } = meter;
  const drops = Object.fromEntries(meter.drops);
  return {
    received,
    sent,
    failed,
    filtered,
    dropped,
    drops,
    evicted,
    expired,
    latency: meter.latency?.toData(),
  };
}

/** How much a set of counters grew in the latest span that was long enough. */
interface Growth<Name extends string> {
  by: Record<Name, number>;
  spanMs: number;
  /** The counters and the time at the end of the span. */
  counters: Record<Name, number>;
  at: number;
}

const perSecond = (count: number, spanMs: number): number => rounded((1_000 * count) / spanMs);
const mean = (sum: number, count: number): number => (count > 0 ? rounded(sum / count) : 0);

export class WorkReporter {
  private readonly growth = new WeakMap<Task | InboundChannel, Growth<string>>();
  private readonly means = new WeakMap<Task, { wait: RecentMean; service: RecentMean }>();

  /** The report shares nothing mutable with the tasks, so it can be compared with a later one. */
  report(
    { meters, logs }: LoadedJob,
    running: readonly RegionTasks[],
    now: number,
  ): Omit<WorkReport, 'regions'> {
    const activity = new Map<string, TaskActivity>();
    for (const [{ id, isHead }, task] of running.flatMap(({ tasks }) => [...tasks])) {
      // A buffer's two sides share an id and a meter, and the reading side is reported for both.
      if (isHead || !activity.has(id)) activity.set(id, this.activityOf(task, now));
    }
    return {
      totals: new Map([...meters].map(([task, meter]) => [task, totalsOf(meter)])),
      activity,
      edges: running.flatMap(({ inbound }) => inbound.map((channel) => this.edgeOf(channel, now))),
      logs: [...logs.open].map(([id, log]) => ({ id, ...log.status() })),
    };
  }

  private growthOf<Name extends string>(
    subject: Task | InboundChannel,
    counters: Record<Name, number>,
    at: number,
  ): Growth<Name> {
    const last = this.growth.get(subject);
    if (last && at - last.at < LEAST_SPAN_MS) return last;
    const by = { ...counters };
    for (const name in by) by[name] = last ? Math.max(0, counters[name] - last.counters[name]!) : 0;
    const growth = { by, spanMs: last ? at - last.at : LEAST_SPAN_MS, counters, at };
    this.growth.set(subject, growth);
    return growth;
  }

  private activityOf(task: Task, now: number): TaskActivity {
    const { meter } = task;
    const { received, sent, waitMs, syncMs, asyncMs, asyncBusyMs, bytesIn, bytesOut } = meter;
    const counters = { received, sent, waitMs, syncMs, asyncMs, asyncBusyMs, bytesIn, bytesOut };
    const before = this.growth.get(task);
    const growth = this.growthOf(task, counters, now);
    const { by, spanMs } = growth;
    const operator = task instanceof OperatorTask ? task : undefined;
    const isHead = task instanceof LogReaderTask;
    // A log's records have waited when they are read, which may be long after they were received.
    const waited = isHead ? by.sent : by.received;
    const means = this.means.get(task) ?? { wait: new RecentMean(), service: new RecentMean() };
    this.means.set(task, means);
    if (growth !== before) {
      means.wait.add(by.waitMs, waited, now);
      means.service.add(by.syncMs + by.asyncMs, by.received, now);
    }
    return {
      implementation: operator?.implementation ?? '',
      inputRate: perSecond(by.received, spanMs),
      outputRate: perSecond(by.sent, spanMs),
      queued: task.queued,
      waitMs: mean(by.waitMs, waited),
      serviceMs: mean(by.syncMs + by.asyncMs, by.received),
      recent: { waitMs: rounded(means.wait.value), serviceMs: rounded(means.service.value) },
      syncMs: mean(by.syncMs, by.received),
      concurrency: task.concurrency,
      arrivalVariability: rounded(task.arrivalVariability),
      serviceVariability: rounded(task.serviceVariability),
      busy: Math.min(1, mean(Math.max(by.syncMs, by.asyncBusyMs), spanMs)),
      outputBytes: isHead ? mean(by.bytesIn, by.received) : mean(by.bytesOut, by.sent),
      keys: operator?.store?.size ?? 0,
      alerts: operator?.store?.alerts?.size,
      outOfTurn: meter.outOfTurn,
      latest: task instanceof SinkTask ? meter.latest.map((value) => preview(value)) : undefined,
      stalled: task instanceof SinkTask ? task.stalled : undefined,
      stateError: operator?.store?.writeError,
    };
  }

  private edgeOf(inbound: InboundChannel, now: number): EdgeStatus {
    const { channel, input, frames, transitMs } = inbound;
    const { by, spanMs } = this.growthOf(inbound, { tuples: input.taken, frames, transitMs }, now);
    const rate = perSecond(by.tuples, spanMs);
    return {
      from: channel.from,
      to: channel.to,
      rate,
      transitMs: rate > 0 ? mean(by.transitMs, by.frames) : 0,
    };
  }
}
