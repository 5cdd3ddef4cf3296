// The stored form of a second and of a minute, and how seconds and minutes add up to coarser points.
// Both are arrays of whole numbers, which MessagePack stores in a few bytes each.
import type { Sample } from '../../coordinator/status/sampler.js';
import { Histogram, type HistogramData } from '../../platform/metrics/histogram.js';
import type { HistoryPoint } from '../../protocol/history.js';

export const SECOND_MS = 1_000;
export const MINUTE_MS = 60_000;

/** The stored fields in order, each with the number that it is multiplied by before rounding. */
const FIELDS = [
  ['inputRate', 1_000],
  ['outputRate', 1_000],
  ['rejectedRate', 1_000],
  ['backlog', 1],
  ['cpu', 10],
  ['hostCpu', 1],
  ['hostRam', 1],
  ['rssBytes', 2 ** -20],
] as const;
const RATES = ['inputRate', 'outputRate', 'rejectedRate'] as const;
const GAUGES = [
  'backlog',
  'cpu',
  'hostCpu',
  'hostRam',
  'rssBytes',
  'peakInputRate',
  'peakOutputRate',
] as const;
const MICROSECONDS = 1_000;

type Figures = Omit<HistoryPoint, 'time' | 'spanMs' | 'latency'>;

/** The time in seconds, `FIELDS`, and then p50, p99 and max in microseconds if there were results. */
export type StoredSecond = number[];

/** The time in seconds, the seconds that ran, the peak rates, `FIELDS` with the rates summed, and the latencies. */
export type StoredMinute = [number, number, [number, number], number[], [buckets: number[], max: number]];

export const timeOfStored = ([seconds]: StoredSecond | StoredMinute): number => seconds * SECOND_MS;

const pack = (figures: Pick<Figures, (typeof FIELDS)[number][0]>): number[] =>
  FIELDS.map(([name, scale]) => Math.round(figures[name] * scale));

function unpack(values: number[], peaks?: [number, number]): Figures {
  const figures = {} as Figures;
  FIELDS.forEach(([name, scale], i) => (figures[name] = values[i]! / scale));
  [figures.peakInputRate, figures.peakOutputRate] = peaks ?? [figures.inputRate, figures.outputRate];
  return figures;
}

const rounded = (value: number): number => Math.round(value * 1_000) / 1_000;

/** `sample` covers `elapsedMs`. */
export function storedSecond(time: number, sample: Sample, elapsedMs: number): StoredSecond {
  const { input, output, rejected, latency } = sample;
  const perSecond = SECOND_MS / elapsedMs;
  const rates = {
    inputRate: input * perSecond,
    outputRate: output * perSecond,
    rejectedRate: rejected * perSecond,
  };
  const latencies = latency.max === null ? [] : [latency.p50!, latency.p99!, latency.max];
  return [
    time / SECOND_MS,
    ...pack({ ...sample, ...rates }),
    ...latencies.map((ms) => Math.round(ms * MICROSECONDS)),
  ];
}

export function pointOfSecond(stored: StoredSecond): HistoryPoint {
  const [p50 = null, p99 = null, max = null] = stored.slice(1 + FIELDS.length).map((us) => us / MICROSECONDS);
  return {
    time: timeOfStored(stored),
    spanMs: SECOND_MS,
    ...unpack(stored.slice(1)),
    latency: { p50, p99, max },
  };
}

/** The seconds and minutes of one span, added up. Latencies add up as histograms, so the percentiles are the span's own. */
export class Rollup {
  private seconds = 0;
  private readonly figures = unpack(FIELDS.map(() => 0));
  private readonly latency = new Histogram();

  constructor(readonly time: number) {}

  /** Without `histograms`, each result is taken to be as slow as the second's percentiles allow. */
  addSecond(stored: StoredSecond, histograms?: HistogramData[]): void {
    const point = pointOfSecond(stored);
    this.add(point, 1);
    for (const data of histograms ?? []) this.latency.add(data);
    const { p50, p99, max } = point.latency;
    if (histograms || max === null) return;
    const count = Math.ceil(point.outputRate);
    const [lower, most] = [Math.ceil(0.5 * count), Math.ceil(0.99 * count)];
    this.latency.record(p50!, lower);
    this.latency.record(p99!, most - lower);
    this.latency.record(max, count - most);
  }

  addMinute([, seconds, peaks, values, [buckets, max]]: StoredMinute): void {
    this.add(unpack(values, peaks), seconds);
    this.latency.add({ buckets, max, sum: 0 });
  }

  toStored(): StoredMinute {
    const { time, seconds, figures } = this;
    const { buckets, max } = this.latency.toData();
    return [
      time / SECOND_MS,
      seconds,
      [figures.peakInputRate, figures.peakOutputRate],
      pack(figures),
      [buckets, max],
    ];
  }

  toPoint(spanMs: number): HistoryPoint {
    const { p50, p99, max } = this.latency.percentiles();
    const latency = { p50: p50 && rounded(p50), p99: p99 && rounded(p99), max: max && rounded(max) };
    const point = { time: this.time, spanMs, ...this.figures, latency };
    for (const name of RATES) point[name] = rounded(point[name] / this.seconds);
    return point;
  }

  private add(other: Figures, seconds: number): void {
    const { figures } = this;
    this.seconds += seconds;
    for (const name of RATES) figures[name] += other[name];
    for (const name of GAUGES) figures[name] = Math.max(figures[name], other[name]);
  }
}
