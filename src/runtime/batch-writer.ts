// Writes a sink's batches, and tells a bad result from an outage.
//
// A batch that has failed for 30 s is halved until one result is left: the suspect. Between its retries, a later
// result is written as a probe. Once a probe gets through, rounds of tests begin. A round is n attempts: one with a
// probe, at a random place, and the rest with the suspect. If a service fails regardless of content (it is down, flaps,
// limits its rate or fails at random), the chance that only the probe gets through is at most 1 in n. Such a round is
// therefore log2(n) bits of evidence, and the suspect is rejected once the chance of a mistake is below 1 in 100,000.
import { pause } from '../platform/clock.js';
import { messageOf, Rejection, RetryLater } from '../platform/errors.js';
import { PoisonRecordSearch, type SearchPolicy } from '../platform/poison-record-search.js';
import { type Random, seededRandom } from '../platform/random.js';
import type { Delivery, SinkWriter } from '../api/context.js';
import { arrivalOf } from './arrival.js';
import { askedDelayMs, waitToRetry, withTimeout } from './attempts.js';
import type { TaskHost } from './host.js';
import { Probes } from './probes.js';
import type { Tuple } from './tuple.js';

const POLICY: SearchPolicy = {
  failuresToNarrow: 1,
  maxLimit: Infinity,
  factor: 2,
  successesToWiden: () => 2,
  evidenceToConvict: Math.log2(100_000),
};
const PROBE_AFTER_MS = 30_000;
/** The probes to try between two retries of the suspect, since a probe may be a bad result too. */
const OPENING_PROBES = 3;
/** A round whose probe repeats a delivered result is longer, so that fewer are needed. */
const ROUND_LENGTH = { fresh: 4, repeat: 20 };
const ROUND_PAUSE_MS = 10;
/** If the suspect hangs, a round's attempts get a few times as long as a probe took. */
const HANG = { fromMs: 1_000, leastMs: 250, probes: 3 };
const LEASE_POLL_MS = 50;

/** What a `BatchWriter` needs of its sink task. */
export interface BatchOwner {
  readonly timeoutMs: number;
  /** When the task began. An earlier task may have written the results of input from before then. */
  readonly startedAt: number;
  holdsLease(): boolean;
  /** The results that are in no batch yet, oldest first, including those behind a barrier. */
  upcoming(): Tuple[];
  reject(tuple: Tuple, cause: unknown): void;
  onProgress(): void;
  onError(error: unknown): void;
}

type Outcome = { ok: true; tookMs: number } | { ok: false; tookMs: number; error: unknown };

interface PendingBatch {
  /** The results after the part that is being written. */
  rest: Tuple[];
  search: PoisonRecordSearch;
  /** The start of the first attempt that failed with neither a `Rejection` nor a `RetryLater`. */
  failingSince?: number;
  /** The batch is being halved because the sink hangs, so each part's first attempt is cut short. */
  hangs?: boolean;
}

export class BatchWriter {
  private readonly probes = new Probes();
  private lastWritten: { tuple: Tuple; at: number } | undefined;
  /** Results of input up to this time may have been written already. */
  private repeatsUntil: number;
  /** Results of input up to this time have waited behind a bad result, so they skip the wait before probing. */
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
  async write(results: Tuple[]): Promise<void> {
    const { clock, meter, context } = this.host;
    const batch: PendingBatch = { rest: results, search: new PoisonRecordSearch(POLICY) };
    try {
      while (batch.rest.length > 0) {
        const { rest, search } = batch;
        const part = search.limit < rest.length ? rest.slice(0, search.limit) : rest;
        batch.rest = rest.slice(part.length);
        const unwritten = this.probes.unwritten(part);
        if (unwritten !== part) {
          const left = new Set(unwritten);
          const written = part.filter((tuple) => !left.has(tuple));
          meter.delivered(written, clock.now());
        }
        if (unwritten.length > 0) await this.writePart(unwritten, batch);
      }
    } catch (error) {
      if (!context.signal.aborted) this.host.onFailure(error);
    }
  }

  /** Retries until the part is written, rejected, or put back to be written in halves. */
  private async writePart(part: Tuple[], batch: PendingBatch): Promise<void> {
    const { clock } = this.host;
    const { search } = batch;
    const first = part[0]!;
    for (let failures = 1; ; failures++) {
      const outcome = await this.attempt(part, batch.hangs ? HANG.fromMs : this.owner.timeoutMs);
      if (outcome.ok) return this.delivered(part, batch, outcome);
      const { error } = outcome;
      if (error instanceof Rejection)
        return part.length > 1 ? this.halve(part, batch) : this.reject(first, batch, error.message);
      this.owner.onError(error);

      // A service that asks for a later retry has said that the result is not at fault.
      if (!(error instanceof RetryLater)) {
        if (search.isConvicted) {
          this.overdueUntil = clock.now();
          return this.reject(
            first,
            batch,
            `it kept failing while other results were written: ${messageOf(error)}`,
          );
        }
        const since = (batch.failingSince ??= clock.monotonic() - outcome.tookMs);
        if (clock.monotonic() - since >= PROBE_AFTER_MS || first.origin.at <= this.overdueUntil) {
          const hangs = outcome.tookMs >= HANG.fromMs && this.owner.timeoutMs < Infinity;
          batch.hangs = hangs && part.length > 1;
          if (part.length > 1) return this.halve(part, batch);
          const { evidence } = search;
          if (await this.testSuspect(first, batch, hangs)) return;
          if (search.evidence > evidence) failures = 1;
        }
      }
      await waitToRetry(this.host, error, failures);
    }
  }

  /** Gathers evidence in rounds, for as long as probes get through. Resolves to true if the suspect was written. */
  private async testSuspect(suspect: Tuple, batch: PendingBatch, hangs: boolean): Promise<boolean> {
    const { clock, context } = this.host;
    let { timeoutMs } = this.owner;
    let opening: Outcome | undefined;
    for (let i = 0; i < OPENING_PROBES && !opening?.ok; i++)
      opening = await this.probe(this.nextProbe(batch), batch, timeoutMs);
    if (!opening?.ok) return false;
    if (hangs)
      timeoutMs = Math.min(timeoutMs, Math.max(HANG.leastMs, Math.ceil(HANG.probes * opening.tookMs)));

    while (!batch.search.isConvicted) {
      const probe = this.nextProbe(batch);
      const length = probe === this.lastWritten?.tuple ? ROUND_LENGTH.repeat : ROUND_LENGTH.fresh;
      const place = Math.floor(this.random() * length);
      for (let i = 0; i < length; i++) {
        await pause(clock, ROUND_PAUSE_MS, context.signal);
        if (i === place) {
          if (!(await this.probe(probe, batch, timeoutMs))?.ok) return false;
          continue;
        }
        const outcome = await this.attempt([suspect], timeoutMs);
        if (outcome.ok) {
          this.delivered([suspect], batch, outcome);
          return true;
        }
        await pause(clock, askedDelayMs(outcome.error), context.signal);
      }
      batch.search.onFailure(1, Math.log2(length));
    }
    return false;
  }

  private later(batch: PendingBatch): Tuple[] {
    return [...batch.rest, ...this.owner.upcoming()];
  }

  private nextProbe(batch: PendingBatch): Tuple | undefined {
    // A service that is down may still accept a duplicate, so repeat only a result that it took during this failure.
    const { tuple, at = -Infinity } = this.lastWritten ?? {};
    const isRecent = at >= batch.failingSince! || this.overdueUntil + PROBE_AFTER_MS > this.host.clock.now();
    return this.probes.choose(this.later(batch), isRecent ? tuple : undefined);
  }

  private async probe(
    tuple: Tuple | undefined,
    batch: PendingBatch,
    timeoutMs: number,
  ): Promise<Outcome | undefined> {
    if (!tuple) return undefined;
    const outcome = await this.attempt([tuple], timeoutMs);
    if (outcome.ok) {
      this.probes.onSuccess(tuple, this.later(batch));
    } else {
      this.probes.onFailure(tuple);
      await pause(this.host.clock, askedDelayMs(outcome.error), this.host.context.signal);
    }
    return outcome;
  }

  /** Calls the sink once. Throws only if the task has stopped. */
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

  private halve(part: Tuple[], batch: PendingBatch): void {
    batch.search.onFailure(part.length);
    batch.rest = [...part, ...batch.rest];
  }

  private delivered(part: Tuple[], { search }: PendingBatch, { tookMs }: Outcome): void {
    const { clock, meter } = this.host;
    meter.asyncMs += tookMs * part.length;
    meter.delivered(part, clock.now() - tookMs);
    search.onSuccess();
    this.probes.onWritten(part);
    this.owner.onProgress();
  }

  private reject(tuple: Tuple, { search }: PendingBatch, cause: string): void {
    search.clearEvidence();
    this.owner.reject(tuple, cause);
    this.owner.onProgress();
  }
}
