// Turns the nodes' reports into samples for the history. It is far cheaper than the status, and misses no tuple.
//
// Reports and samples both come about once a second, so a sample may follow no report or two. Each report's counts are
// therefore spread over the time until the next one is due. Rates then lag by one heartbeat, and have no false spikes.
import { stepNameOf } from '../../api/execution-graph.js';
import type { Graph } from '../../api/graph.js';
import { sum } from '../../platform/collections.js';
import { Histogram, type HistogramData } from '../../platform/metrics/histogram.js';
import type { HistoryPoint } from '../../protocol/history.js';
import { HEARTBEATS_PER_TIMEOUT } from '../../protocol/membership.js';
import type { NodeReport, TaskTotals } from '../../protocol/reports.js';
import type { Member } from '../membership/member.js';

const COUNTS = ['input', 'output', 'rejected'] as const;
type Counts = Record<(typeof COUNTS)[number], number>;

/** What has happened since the last sample, and the gauges now. */
export interface Sample
  extends Counts, Pick<HistoryPoint, 'backlog' | 'latency' | 'cpu' | 'hostCpu' | 'hostRam' | 'rssBytes'> {
  /** Latencies that no earlier sample has given here. */
  histograms: HistogramData[];
}

/** What is left to hand out of one report. Times are monotonic. */
interface Growth extends Counts {
  from: number;
  to: number;
  latency: HistogramData;
  isNew: boolean;
}

interface LastReport {
  process: string;
  totals: ReadonlyMap<string, TaskTotals>;
  at: number;
  hadGrown: boolean;
}

export class Sampler {
  private readonly kinds: Map<string, string>;
  private readonly reports = new WeakMap<Member, LastReport>();
  private growths: Growth[] = [];
  private isInUse = false;

  constructor(topology: Graph) {
    this.kinds = new Map(topology.steps.map(({ name, kind }) => [name, kind]));
  }

  onReport(member: Member, now: number): void {
    const [process, { totals }, { timeoutMs }] = [member.peer!.incarnation, member.work!, member.settings];
    const last = this.reports.get(member);
    const growth = this.growthOf(totals, last?.process === process ? last.totals : new Map());
    const hasGrown = COUNTS.some((name) => growth[name] > 0);
    this.reports.set(member, { process, totals, at: now, hadGrown: hasGrown });
    if (!hasGrown || !this.isInUse) return;

    const periodMs = timeoutMs / HEARTBEATS_PER_TIMEOUT.busy;
    // A node that was cut off reports all that it did meanwhile, and that must not show as a spike.
    if (last?.process === process && last.hadGrown && now - last.at > timeoutMs)
      for (const name of COUNTS) growth[name] *= periodMs / (now - last.at);
    const from = last?.hadGrown ? Math.max(now, last.at + periodMs) : now;
    this.growths.push({ ...growth, from, to: now + periodMs, isNew: true });
  }

  /** Call this about once a second. Reports before the first call are ignored. */
  take(members: readonly Member[], now: number): Sample {
    const counts = { input: 0, output: 0, rejected: 0 };
    const due = this.growths.filter(({ from }) => from < now);
    const histograms = due.filter(({ isNew, output }) => isNew && output > 0).map(({ latency }) => latency);
    const latency = Histogram.of(due.map(({ latency }) => latency)).percentiles();
    for (const growth of due) {
      const share = Math.min(1, (now - growth.from) / (growth.to - growth.from));
      for (const name of COUNTS) {
        counts[name] += share * growth[name];
        growth[name] *= 1 - share;
      }
      [growth.from, growth.isNew] = [now, false];
    }
    this.growths = this.growths.filter(({ isNew, from, to }) => isNew || from < to);
    this.isInUse = true;

    const reports = members.flatMap(({ session, report }) => (session && report) ?? []);
    const highest = (of: (report: NodeReport) => number): number => Math.max(0, ...reports.map(of));
    return {
      ...counts,
      latency,
      histograms,
      backlog: sum(members, ({ work }) => sum(work?.logs ?? [], ({ backlog }) => backlog)),
      cpu: highest(({ cpu }) => cpu?.own ?? 0),
      hostCpu: highest(({ cpu }) => (cpu ? cpu.own + cpu.others : 0)),
      hostRam: highest(({ ram }) => (ram ? ram.own + ram.others : 0)),
      rssBytes: sum(reports, ({ rssBytes }) => rssBytes ?? 0),
    };
  }

  private growthOf(totals: LastReport['totals'], earlier: LastReport['totals']) {
    const counts = { input: 0, output: 0, rejected: 0 };
    let latency: Histogram | undefined;
    for (const [task, now] of totals) {
      const [kind, before] = [this.kinds.get(stepNameOf(task)), earlier.get(task)];
      const rise = (name: 'received' | 'sent' | 'failed') => Math.max(0, now[name] - (before?.[name] ?? 0));
      counts.rejected += rise('failed');
      if (kind === 'source') counts.input += rise('received');
      if (kind !== 'sink' || !now.latency || rise('sent') === 0) continue;
      counts.output += rise('sent');
      (latency ??= new Histogram()).add(now.latency);
      if (before?.latency) latency.add(before.latency, -1);
    }
    return { ...counts, latency: latency?.toData() ?? { buckets: [], sum: 0, max: 0 } };
  }
}
