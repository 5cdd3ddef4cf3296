// Estimates a task's offered load, in tuples a second. This differs from its throughput: an overloaded task handles
// fewer tuples than it is offered, and a task that is catching up handles more.
import type { TaskReading } from './observation.js';

const RATE_WINDOW_MS = 8_000;
/** How many readings are compared with those before them, to find a step in the rate. */
const RECENT = 3;
const STEP_DEVIATIONS = 3.5;
const LEAST_STEP = 0.1;
const PEAK_MEMORY_MS = 300_000;
const SHARE_MEMORY_MS = 8_000;
/** A backlog counts as if it were to be cleared in this many seconds. */
const CATCH_UP_S = 10;

interface Span {
  ms: number;
  count: number;
}

const totalOf = (spans: Span[], field: keyof Span): number =>
  spans.reduce((sum, span) => sum + span[field], 0);

/** A moving average over several seconds, which is reset when the rate changes abruptly. */
export class Rate {
  private spans: Span[] = [];
  private stepped = false;
  /** The variance of a count over its mean: near 0 for a paced stream, 1 for a random one, more for bursts. */
  dispersion = 0;
  private highest = 0;

  get perSecond(): number {
    return (1_000 * totalOf(this.spans, 'count')) / (totalOf(this.spans, 'ms') || 1);
  }

  /** An upper estimate: the highest rate since the last abrupt change, or the mean plus two standard deviations. */
  get atMost(): number {
    const [count, ms] = [totalOf(this.spans, 'count'), totalOf(this.spans, 'ms') || 1];
    return Math.max(this.highest, (1_000 * (count + 2 * Math.sqrt(this.dispersion * count))) / ms);
  }

  add(count: number, ms: number): void {
    // The span in which the rate changed mixes both rates, so it is dropped too.
    if (this.stepped) this.spans = [];
    this.spans.push({ ms, count });
    while (totalOf(this.spans.slice(1), 'ms') >= RATE_WINDOW_MS) this.spans.shift();
    this.stepped = this.hasStepped();
    if (this.stepped) this.spans = this.spans.slice(-1);
    const isSettled = totalOf(this.spans, 'ms') >= RATE_WINDOW_MS / 2;
    this.highest = isSettled ? Math.max(this.highest * Math.exp(-ms / PEAK_MEMORY_MS), this.perSecond) : 0;
  }

  /** The threshold follows the stream's own dispersion, so a paced stream is tracked closely and a bursty one is smoothed. */
  private hasStepped(): boolean {
    const [earlier, recent] = [this.spans.slice(0, -RECENT), this.spans.slice(-RECENT)];
    if (earlier.length < RECENT) return false;
    const perMs = totalOf(earlier, 'count') / totalOf(earlier, 'ms');
    const squares = earlier.reduce((sum, { ms, count }) => sum + (count - perMs * ms) ** 2, 0);
    // Whole counts vary by up to a quarter, however even the pace.
    const dispersion = Math.max(0, squares - earlier.length / 4) / (totalOf(earlier, 'count') || 1);
    this.dispersion = earlier.length >= 4 * RECENT ? dispersion : Math.max(dispersion, this.dispersion);
    const expected = perMs * totalOf(recent, 'ms');
    const deviation = Math.sqrt(Math.max(1, this.dispersion * expected * (1 + RECENT / earlier.length)));
    const surprise = Math.abs(totalOf(recent, 'count') - expected);
    return surprise > Math.max(STEP_DEVIATIONS * deviation, LEAST_STEP * expected);
  }
}

/** The rate that a task's sources accept, times the share of their records that reaches it. */
export class Demand {
  perSecond = 0;
  /** The upper estimate of the rate, as a multiple of `perSecond`. */
  peak = 1;
  /** The tuples that still wait in its sources' logs. */
  unread = 0;
  private readonly offered = new Rate();
  private readonly taken = new Rate();
  private readonly recent = { arrived: 0, read: 0 };
  private share = 0;
  private last: { now: number; arrived: number; accepted: number; read: number } | undefined;

  /** Of the gaps between records at the sources, as a squared coefficient of variation. */
  get variability(): number {
    return this.offered.dispersion;
  }

  observe({ arrived, feed }: Pick<TaskReading, 'arrived' | 'feed'>, now: number): void {
    const { accepted, read } = feed ?? { accepted: arrived, read: arrived };
    const { last, recent } = this;
    this.last = { now, arrived, accepted, read };
    // Counts begin again with each run.
    if (!last || now <= last.now || arrived < last.arrived || accepted < last.accepted || read < last.read)
      return;

    const ms = now - last.now;
    this.offered.add(accepted - last.accepted, ms);
    this.taken.add(read - last.read, ms);
    const kept = Math.exp(-ms / SHARE_MEMORY_MS);
    recent.arrived = recent.arrived * kept + arrived - last.arrived;
    recent.read = recent.read * kept + read - last.read;
    if (recent.read >= 1) this.share = recent.arrived / recent.read;

    // A backlog counts only as far as it is being read: behind a stalled sink, it needs no CPU.
    const offered = this.offered.perSecond;
    const catchingUp = Math.min((accepted - read) / CATCH_UP_S, Math.max(0, this.taken.perSecond - offered));
    this.perSecond = (offered + catchingUp) * this.share;
    this.unread = (accepted - read) * this.share;
    this.peak = offered > 0 ? this.offered.atMost / offered : 1;
  }
}
