// Joins the timings of sources and sinks into latencies: from the time at which a message was due, to its result.
import { ensure } from '../../platform/collections.js';
import { Histogram } from '../../platform/metrics/histogram.js';

/** Arrival times are rounded down to the microsecond. */
const ROUNDING_MS = 0.001;

export interface Latency {
  results: number;
  /** In ms. Null without results. */
  p50: number | null;
  p99: number | null;
}

const summaryOf = (histogram: Histogram): Latency => ({
  results: histogram.count,
  p50: histogram.quantile(0.5),
  p99: histogram.quantile(0.99),
});

/** The timings of one trial. All times are on the cluster's clock. */
export class Latencies {
  private readonly intake: { loggedAt: number; lateMs: number }[] = [];
  private readonly results = new Map<string, { arrivals: number[]; writtenAt: number[] }>();

  /** Results of input from before `since` are left out. */
  constructor(private readonly since: number) {}

  addMessage(due: number, loggedAt: number): void {
    this.intake.push({ loggedAt, lateMs: loggedAt - due });
  }

  addResult(sink: string, arrival: number, writtenAt: number): void {
    if (arrival < this.since) return;
    const ofSink = ensure(this.results, sink, () => ({ arrivals: [], writtenAt: [] }));
    ofSink.arrivals.push(arrival);
    ofSink.writtenAt.push(writtenAt);
  }

  summarise(): Latency & { sinks: Record<string, Latency> } {
    this.intake.sort((a, b) => a.loggedAt - b.loggedAt);
    const all = new Histogram();
    const sinks = [...this.results].map(([sink, { arrivals, writtenAt }]) => {
      const own = new Histogram();
      arrivals.forEach((arrival, i) => own.record(writtenAt[i]! - arrival + this.latenessAt(arrival)));
      all.add(own.toData());
      return [sink, summaryOf(own)] as const;
    });
    return { ...summaryOf(all), sinks: Object.fromEntries(sinks) };
  }

  /** How late the last message that was logged by `arrival` had come. That is a result's own input, unless a timer caused it. */
  private latenessAt(arrival: number): number {
    const { intake } = this;
    let [low, high] = [0, intake.length - 1];
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if (intake[middle]!.loggedAt <= arrival + ROUNDING_MS) low = middle;
      else high = middle - 1;
    }
    return intake[low]?.lateMs ?? 0;
  }
}
