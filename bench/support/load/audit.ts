// Reads the results of a phase once it is over, so that checking takes no time from what is measured.
import { inputAt, type Job } from './jobs.js';

const JITTER_SPAN_MS = 500;

export interface Arrival {
  output: string;
  payload: Buffer;
  at: number;
}

export interface Outcome {
  inputs: number;
  /** Inputs a second, up to the last result. */
  rate: number;
  results: number;
  /** Results that were missing, repeated or of the wrong value. */
  faults: number;
  /** From each input's scheduled send time. */
  p50: number;
  p99: number;
  max: number;
  /** The standard deviation of the output rate, as a share of its mean. */
  jitter: number;
}

interface Result {
  name?: string;
  value?: number;
  time?: number;
  bt?: number;
  t?: number;
}

function resultsIn({ payload }: Arrival): Result[] {
  if (payload[0] !== 0x5b && payload[0] !== 0x7b) return [];
  const results = [JSON.parse(payload.toString()) as Result | Result[]].flat();
  // A SenML pack is one result.
  return results[0]?.time === undefined ? results.slice(0, 1) : results;
}

function jitterOf(counts: number[]): number {
  const whole = Array.from(counts.slice(0, -1), (count) => count ?? 0);
  const mean = whole.reduce((sum, count) => sum + count, 0) / whole.length;
  return Math.sqrt(whole.reduce((sum, count) => sum + (count / mean - 1) ** 2, 0) / whole.length);
}

/** `dueAt` has the scheduled send time of each input from `first` on. */
export function audit(job: Job, first: number, dueAt: number[], arrivals: Arrival[]): Outcome {
  const expected = new Map<string, number>();
  for (let input = first; input < first + dueAt.length; input++) {
    for (const [output, name, value] of job.expect?.(input) ?? []) expected.set(input + output + name, value);
  }
  const start = dueAt[0]!;
  const [latencies, counts] = [[] as number[], [] as number[]];
  let [faults, end] = [0, dueAt.at(-1)!];
  for (const arrival of arrivals) {
    for (const { name, value, time, bt, t } of resultsIn(arrival)) {
      const input = inputAt(time ?? bt ?? t ?? 0);
      if (job.checks?.includes(arrival.output)) {
        const key = input + arrival.output + name;
        if (!(Math.abs(value! - expected.get(key)!) <= 1e-6)) faults++;
        expected.delete(key);
      }
      if (dueAt[input - first] === undefined) continue;
      latencies.push(arrival.at - dueAt[input - first]!);
      const span = Math.floor((arrival.at - start) / JITTER_SPAN_MS);
      counts[span] = (counts[span] ?? 0) + 1;
      end = Math.max(end, arrival.at);
    }
  }
  const sorted = Float64Array.from(latencies).sort();
  const quantile = (share: number): number => sorted[Math.ceil(share * sorted.length) - 1] ?? NaN;
  return {
    inputs: dueAt.length,
    rate: (1_000 * dueAt.length) / (end - start),
    results: sorted.length,
    faults: faults + expected.size,
    p50: quantile(0.5),
    p99: quantile(0.99),
    max: quantile(1),
    jitter: jitterOf(counts),
  };
}
