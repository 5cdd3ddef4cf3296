// Writes a sink's batches, and tells a bad result from an outage.
//
// A batch that has failed for 30 s is halved until one result is left: the suspect. Between its retries, a later
// result is written as a probe. Once a probe gets through, a trial begins. Each round is a series of attempts at the
// suspect with one probe at a random place, and the suspect is cleared as soon as it is written. A service that fails
// without regard to content (it is down, flaps, limits its rate or fails at random) lets just the probe through in at
// most one of n rounds of n attempts. The suspect is rejected once the odds of such luck are below 1 in 100,000.
import { pause } from '../platform/clock.js';
import { messageOf } from '../platform/errors.js';
import { type Random, seededRandom } from '../platform/random.js';
import type { Delivery, SinkWriter } from '../api/context.js';
import { Rejection, RetryLater } from '../platform/failures.js';
import { arrivalOf } from './arrival.js';
import { askedDelayMs, waitToRetry, withTimeout } from './attempts.js';
import type { TaskHost } from './host.js';
import { Probes } from './probes.js';
import type { Tuple } from './tuple.js';

const PROBE_AFTER_MS = 30_000;
/** Between two retries of the suspect. A probe may be a bad result too. */
const OPENING_PROBES = 3;
const ODDS_TO_REJECT = 100_000;
/** A round whose probe repeats a delivered result is longer, so that fewer are needed. */
const ROUND_LENGTH = { fresh: 4, repeat: 20 };
const ROUND_PAUSE_MS = 10;
/** If the suspect hangs, a trial's attempts get a few times as long as a probe took. */
const HANG = { fromMs: 1_000, leastMs: 250, probes: 3 };
const LEASE_POLL_MS = 50;

/** What a `BatchWriter` needs of its sink task. */
export interface BatchOwner {
  readonly timeoutMs: number;
  /** When the task began. An earlier one may have written the results of input from before then. */
  readonly startedAt: number;
  holdsLease(): boolean;
  /** The results that are in no batch yet, oldest first, with those behind a barrier. */
  upcoming(): Tuple[];
  reject(tuple: Tuple, cause: unknown): void;
  onProgress(): void;
  onError(error: unknown): void;
}

type Outcome = { ok: true; tookMs: number } | { ok: false; tookMs: number; error: unknown };

/** One batch on its way out. */
interface Job {
  /** What it has been split into, the next part first. */
  parts: Tuple[][];
  /** When the first attempt began that failed, and could have worked. */
  failingSince?: number;
  /** It is being halved because the sink hangs, so a part's first attempt is cut short. */
  hangs?: boolean;
}

export class BatchWriter {
  private readonly probes = new Probes();
  private lastWritten: { tuple: Tuple; at: number } | undefined;
  /** Results of input up to this time may have been written already. */
  private repeatsUntil: number;
  /** Results of input up to this time have waited behind a bad one, and do not wait for probes again. */
  private overdueUntil = -Infinity;
  private readonly random: Random;

  constructor(
    private readonly host: TaskHost,
    private readonly writer: SinkWriter<unknown>,
    private readonly owner: BatchOwner,
  ) {
    this.repeatsUntil = owner.startedAt;
    this.random = seededRandom(owner.startedAt % 2 ** 31);
  }

  /** Resolves when each result is written or rejected, or the task has stopped. */
  async write(batch: Tuple[]): Promise<void> {
    const { clock, meter, context } = this.host;
    const job: Job = { parts: [batch] };
    try {
      for (let part; (part = job.parts.shift());) {
        const unwritten = this.probes.unwritten(part);
        if (unwritten !== part) {
          const left = new Set(unwritten);
          const written = part.filter((tuple) => !left.has(tuple));
          meter.delivered(written, clock.now());
        }
        if (unwritten.length > 0) await this.writePart(unwritten, job);
      }
    } catch (error) {
      if (!context.signal.aborted) this.host.onFailure(error);
    }
  }

  private async writePart(part: Tuple[], job: Job): Promise<void> {
    const { clock } = this.host;
    const first = part[0]!;
    let odds = 1;
    for (let failures = 1; ; failures++) {
      const outcome = await this.attempt(part, job.hangs ? HANG.fromMs : this.owner.timeoutMs);
      if (outcome.ok) return this.delivered(part, outcome);
      const { error } = outcome;
      if (error instanceof Rejection)
        return part.length > 1 ? this.halve(part, job) : this.reject(first, error);
      this.owner.onError(error);

      // A service that asks for patience has said that the fault is not the result's.
      if (!(error instanceof RetryLater)) {
        if (odds >= ODDS_TO_REJECT) {
          this.overdueUntil = clock.now();
          return this.reject(first, `it kept failing while other results were written: ${messageOf(error)}`);
        }
        const since = (job.failingSince ??= clock.monotonic() - outcome.tookMs);
        if (clock.monotonic() - since >= PROBE_AFTER_MS || first.origin.at <= this.overdueUntil) {
          const hangs = outcome.tookMs >= HANG.fromMs && this.owner.timeoutMs < Infinity;
          job.hangs = hangs && part.length > 1;
          if (part.length > 1) return this.halve(part, job);
          const found = await this.trial(first, job, hangs, odds);
          if (found === 'written') return;
          if (found > odds) failures = 1;
          odds = found;
        }
      }
      await waitToRetry(this.host, error, failures);
    }
  }

  /** Runs rounds while probes get through, and gives the odds against the suspect that have then been reached. */
  private async trial(suspect: Tuple, job: Job, hangs: boolean, odds: number): Promise<number | 'written'> {
    const { clock, context } = this.host;
    let { timeoutMs } = this.owner;
    let opening: Outcome | undefined;
    for (let i = 0; i < OPENING_PROBES && !opening?.ok; i++)
      opening = await this.probe(this.nextProbe(job), job, timeoutMs);
    if (!opening?.ok) return odds;
    if (hangs)
      timeoutMs = Math.min(timeoutMs, Math.max(HANG.leastMs, Math.ceil(HANG.probes * opening.tookMs)));

    while (odds < ODDS_TO_REJECT) {
      const probe = this.nextProbe(job);
      const length = probe === this.lastWritten?.tuple ? ROUND_LENGTH.repeat : ROUND_LENGTH.fresh;
      const place = Math.floor(this.random() * length);
      for (let i = 0; i < length; i++) {
        await pause(clock, ROUND_PAUSE_MS, context.signal);
        if (i === place) {
          if (!(await this.probe(probe, job, timeoutMs))?.ok) return odds;
          continue;
        }
        const outcome = await this.attempt([suspect], timeoutMs);
        if (outcome.ok) {
          this.delivered([suspect], outcome);
          return 'written';
        }
        await pause(clock, askedDelayMs(outcome.error), context.signal);
      }
      odds *= length;
    }
    return odds;
  }

  private later(job: Job): Tuple[] {
    return [...job.parts.flat(), ...this.owner.upcoming()];
  }

  private nextProbe(job: Job): Tuple | undefined {
    // A service that is down may still know a repeat, so only a result that it took during this failure will do.
    const { tuple, at = -Infinity } = this.lastWritten ?? {};
    const isRecent = at >= job.failingSince! || this.overdueUntil + PROBE_AFTER_MS > this.host.clock.now();
    return this.probes.choose(this.later(job), isRecent ? tuple : undefined);
  }

  private async probe(tuple: Tuple | undefined, job: Job, timeoutMs: number): Promise<Outcome | undefined> {
    if (!tuple) return undefined;
    const outcome = await this.attempt([tuple], timeoutMs);
    if (outcome.ok) {
      this.probes.noteSuccess(tuple, this.later(job));
    } else {
      this.probes.noteFailure(tuple);
      await pause(this.host.clock, askedDelayMs(outcome.error), this.host.context.signal);
    }
    return outcome;
  }

  /** One call of the sink. It fails only once the task has stopped. */
  private async attempt(tuples: Tuple[], timeoutMs = this.owner.timeoutMs): Promise<Outcome> {
    const { clock, context } = this.host;
    while (!this.owner.holdsLease() && !context.signal.aborted)
      await pause(clock, LEASE_POLL_MS, context.signal);
    context.signal.throwIfAborted();
    const deliveries = tuples.map(this.deliveryOf);
    const start = clock.monotonic();
    try {
      await withTimeout(this.host, timeoutMs, (signal) => this.writer.write(deliveries, signal));
      this.lastWritten = { tuple: tuples.at(-1)!, at: clock.monotonic() };
      return { ok: true, tookMs: clock.monotonic() - start };
    } catch (error) {
      context.signal.throwIfAborted();
      if (!(error instanceof Rejection)) this.repeatsUntil = clock.now();
      return { ok: false, tookMs: clock.monotonic() - start, error };
    }
  }

  private readonly deliveryOf = ({ value, id, key, origin }: Tuple): Delivery<unknown> => ({
    value,
    id,
    key,
    now: Math.floor(origin.at),
    arrival: arrivalOf(origin),
    mayRepeat: origin.at <= this.repeatsUntil,
  });

  private halve(part: Tuple[], job: Job): void {
    const half = part.length >> 1;
    job.parts.unshift(part.slice(0, half), part.slice(half));
  }

  private delivered(part: Tuple[], { tookMs }: Outcome): void {
    const { clock, meter } = this.host;
    meter.asyncMs += tookMs * part.length;
    meter.delivered(part, clock.now() - tookMs);
    this.probes.noteWritten(part);
    this.owner.onProgress();
  }

  private reject(tuple: Tuple, cause: unknown): void {
    this.owner.reject(tuple, cause instanceof Rejection ? cause.message : cause);
    this.owner.onProgress();
  }
}
