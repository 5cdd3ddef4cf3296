// Which of several servers leads: the one that holds a lease in the store that they share.
//
// The lease is a series of records, `NUMBER`, each written with `putIfAbsent`. The owner of the highest holds it.
// - Renewing and taking over both mean writing the next number, so the store decides every race.
// - The holder counts its lease from when it *sent* a record. A standby counts from when it first *saw* that record,
//   which is later, and counts for longer. Both use their own monotonic clocks, so no two clocks are compared.
// - Old records are deleted, so a process that was paused may find its next number free again. A write therefore
//   counts only once a listing has shown no higher number.
// - A lease that has lapsed is not lost until another owner's record is found. After a store's outage, the holder
//   renews it and goes on.
import { deferred } from '../platform/async.js';
import { type Clock, pause, within } from '../platform/clock.js';
import { FreshetError, messageOf } from '../platform/errors.js';
import type { BlobStore } from '../stores/blob-store.js';
import { padded } from '../stores/checkpoints/epochs.js';
import { CorruptFile, decodeFile, encodeFile } from '../stores/checkpoints/format.js';

export const LEASE_MS = 5_000;
/** The holder gives up this much sooner, for clocks that run at different rates and writes that are on their way. */
const MARGIN_MS = 500;
const RENEW_MS = 1_250;
const POLL_MS = 500;
const ATTEMPT_MS = 4_000;
/** A listing need not be atomic, so the records just below the highest stay. */
const KEPT_RECORDS = 3;

/** The field names are stored. */
interface LeaseRecord<Holder> {
  owner: string;
  /** Passed on from record to record, so it tells the servers of this store from those of any other. */
  group: string;
  isReleased: boolean;
  holder: Holder;
}

export interface LeaseOptions<Holder> {
  /** Holds nothing but the lease. */
  blobs: BlobStore;
  clock: Clock;
  /** Never used for another lease. */
  owner: string;
  /** Owners that are known to have ended, whose lease need not be waited out. */
  ended: readonly string[];
  /** What standbys are told about this holder. */
  describe(): Holder;
}

/** What a standby has found. */
export interface Sighting<Holder> {
  holder: Holder;
  /** The holder has been seen to renew it. */
  isAlive: boolean;
}

async function numbersIn(blobs: BlobStore, signal?: AbortSignal): Promise<number[]> {
  return (await blobs.list('', signal)).map(Number).filter(Number.isInteger);
}

/** A damaged record counts as that of an unknown holder. */
async function recordIn<Holder>(blobs: BlobStore, number: number, signal?: AbortSignal) {
  try {
    return decodeFile<LeaseRecord<Holder>>('the lease', await blobs.get(padded(number), signal));
  } catch (error) {
    if (error instanceof CorruptFile) return undefined;
    throw error;
  }
}

/** The last holder, unless it has released the lease. It may have died since. */
export async function peekHolder<Holder>(blobs: BlobStore): Promise<Holder | undefined> {
  const record = await recordIn<Holder>(blobs, (await numbersIn(blobs)).at(-1) ?? 0);
  return record?.isReleased ? undefined : record?.holder;
}

/** One server's period as leader. It is acquired once, and then held until it is released or lost. */
export class Lease<Holder = unknown> {
  group = '';
  /** Higher than that of every earlier holder in the group. */
  term = 0;
  /** Why the store does not answer, while it does not. */
  storeError: string | undefined;
  private readonly loss = deferred();
  /** Resolves once another server has taken over. */
  readonly lost = this.loss.promise;
  isLost = false;
  private number = 0;
  private heldUntil = -Infinity;
  private readonly ending = new AbortController();
  private renewals: Promise<void> | undefined;

  constructor(private readonly options: LeaseOptions<Holder>) {}

  /** No other server can have taken over yet. */
  get isHeld(): boolean {
    return !this.isLost && this.options.clock.monotonic() < this.heldUntil;
  }

  /**
   * Waits for the lease, and returns false if `signal` aborts first. `onPoll` is called after each look at the store,
   * with nothing if that failed. It may throw to give up.
   */
  async acquire(signal: AbortSignal, onPoll: (found?: Sighting<Holder>) => void): Promise<boolean> {
    const { blobs, clock, owner, ended } = this.options;
    let seen: { number: number; at: number; record?: LeaseRecord<Holder>; isAlive: boolean } | undefined;
    for (; !signal.aborted; await pause(clock, POLL_MS, signal)) {
      const askedAt = clock.monotonic();
      const answered = await this.attempt(async (limit) => {
        const number = (await numbersIn(blobs, limit)).at(-1) ?? 0;
        if (seen?.number === number) return seen;
        const record = await recordIn<Holder>(blobs, number, limit);
        const isAlive = !!record && record.owner === seen?.record?.owner;
        return { number, at: clock.monotonic(), record, isAlive };
      });
      // After an outage the count starts again, so that a live holder has the time to renew.
      seen = answered;
      if (!seen) {
        onPoll();
        continue;
      }
      const { number, at, record, isAlive } = seen;
      const hasEnded = !!record && (record.isReleased || [owner, ...ended].includes(record.owner));
      const isFree = number === 0 || hasEnded || askedAt - at >= LEASE_MS;
      if (record) onPoll({ holder: record.holder, isAlive: isAlive && !isFree });
      if (!isFree || signal.aborted) continue;
      [this.number, this.term, this.group] = [number, number + 1, record?.group ?? owner];
      if ((await this.append()) !== 'written') continue;
      this.renewals = this.keepRenewing();
      return true;
    }
    return false;
  }

  /** Lets a standby take over at once. Call it only when all work has stopped. */
  async release(): Promise<void> {
    this.ending.abort();
    await this.renewals;
    if (!this.renewals || this.isLost) return;
    if ((await this.append({ isReleased: true })) === 'superseded by own')
      await this.append({ isReleased: true });
    this.heldUntil = -Infinity;
  }

  /** Call on learning in any way that another server has taken over. */
  markLost(): void {
    this.isLost = true;
    this.ending.abort();
    this.loss.resolve();
  }

  private async keepRenewing(): Promise<void> {
    const { signal } = this.ending;
    for (let waitMs = RENEW_MS; ;) {
      await pause(this.options.clock, waitMs, signal);
      if (signal.aborted) return;
      const outcome = await this.append();
      if (outcome === 'superseded') return this.markLost();
      waitMs = outcome === 'written' && this.isHeld ? RENEW_MS : POLL_MS / 2;
    }
  }

  /** Writes the next record. Gives `undefined` if the store does not answer. */
  private async append({ isReleased = false } = {}) {
    const { blobs, clock, owner } = this.options;
    const next = this.number + 1;
    const sentAt = clock.monotonic();
    const found = await this.attempt(async (limit) => {
      const record: LeaseRecord<Holder> = {
        owner,
        group: this.group,
        isReleased,
        holder: this.options.describe(),
      };
      const isNew = await blobs.putIfAbsent(padded(next), encodeFile(record), limit);
      const numbers = await numbersIn(blobs, limit);
      const highest = numbers.at(-1) ?? 0;
      if (highest < next) throw new FreshetError('the store does not list what was just written to it');
      const isWritten = isNew && highest === next;
      // A write that failed may have taken effect.
      return {
        numbers,
        isWritten,
        isOwn: isWritten || (await recordIn(blobs, highest, limit))?.owner === owner,
      };
    });
    if (!found) return undefined;
    if (!found.isOwn) return 'superseded';
    this.number = found.numbers.at(-1)!;
    if (!found.isWritten) return 'superseded by own';
    this.heldUntil = sentAt + LEASE_MS - MARGIN_MS;
    // The next renewal deletes what this one could not.
    for (const old of found.numbers.slice(0, -KEPT_RECORDS)) blobs.delete(padded(old)).catch(() => {});
    return 'written';
  }

  private async attempt<T>(work: (limit: AbortSignal) => Promise<T>): Promise<T | undefined> {
    const limit = new AbortController();
    try {
      const late = (): Error => new FreshetError('the store does not answer');
      const result = await within(this.options.clock, ATTEMPT_MS, work(limit.signal), late);
      this.storeError = undefined;
      return result;
    } catch (error) {
      limit.abort();
      this.storeError = messageOf(error);
      return undefined;
    }
  }
}
