// `joinLatest`. A left tuple waits, behind the earlier ones of its key, until one of these holds:
// - The key's right side has passed its event time. This is the usual case while both sides flow.
// - The right side's horizon has passed its arrival. The key's timer is set to the arrival of its first waiting tuple.
import { isDeepStrictEqual } from 'node:util';
import TinyQueue from 'tinyqueue';
import { Timeline, type TimelineIndex } from '../../state/timeline.js';
import type { KeyedState, ListState } from '../../api/context.js';
import type { LatestSpec, Side } from '../../api/join.js';
import { type Origin, Tuple } from '../tuple.js';
import { after, type Join, type JoinHost, MAX_PER_TURN, showTime } from './join.js';

/** A key keeps this many right tuples whatever their age, so that a side that rarely sends has a long history. */
const MIN_HISTORY = 100;
/** A right tuple that is dated ahead, such as tomorrow's tariff, ages from its own time, up to this far ahead. */
const MAX_AHEAD_MS = 7 * 86_400_000;
/** A left tuple whose time is this far ahead of its arrival has a wrong clock. */
const MAX_SKEW_MS = 60_000;
const MAX_INLINE_WAITING = 32;
const MAX_WAITING_KEYS = 250_000;

/** `usedUntil` is the latest time of a left tuple that was combined with this one, or should have been. */
type Right = [time: number, value: unknown, arrival: number, usedUntil: number];
type Left = [time: number, value: unknown, origin: Origin, branch: number];

interface History extends TimelineIndex<Right> {
  /** The time of the right tuple that came last. Unlike the greatest time, it recovers from a wild timestamp. */
  clock: number;
  /** How far out of order the right tuples have been. */
  disorderMs?: number;
  /** The latest time of a left tuple that was combined with `undefined`. */
  usedUntil?: number;
  /** The range of times that forgotten right tuples covered. `to` is exclusive. */
  forgotten?: [from: number, to: number];
  /** Nothing can be forgotten before this time, so the oldest page need not be read. */
  prunableAt?: number;
}

/** One flat record, because a row on disk repeats the field names of each record in it. */
interface KeyState extends History {
  /** The first of the waiting left tuples. Any others are in the overflow list. */
  waiting?: Left[];
  overflows?: boolean;
}

const emptyState = (): KeyState => ({ size: 0, recent: [], clock: -Infinity, waiting: undefined });

export class LatestJoin implements Join {
  private readonly state: KeyedState<KeyState>;
  /** Where the right tuples are: with each key, or in the common state. */
  private readonly rightState: KeyedState<KeyState>;
  private readonly timeline: Timeline<Right>;
  private readonly overflow: ListState<Left>;
  /** For a broadcast right side: keys by the time of their first waiting tuple. A key that is missing waits for its timer. */
  private waitingKeys = emptyKeyQueue();

  constructor(
    private readonly host: JoinHost,
    private readonly spec: LatestSpec,
  ) {
    const { view, common = view } = host;
    this.state = view.state as KeyedState<KeyState>;
    this.rightState = common.state as KeyedState<KeyState>;
    this.timeline = new Timeline(common.pages('rights'));
    this.overflow = view.state.list('waiting');
    view.wakes.subscribe(() => this.release(this.state.get()!, true));
  }

  get timerTime(): number {
    return this.host.progress.right.horizon;
  }

  take(side: Side, tuple: Tuple, time: number): void {
    if (side === 'left') this.takeLeft(tuple, time);
    else this.takeRight(tuple, time);
  }

  private takeLeft(tuple: Tuple, time: number): void {
    const { value, origin, branch } = tuple;
    const own = this.state.get();
    const rights = this.host.common ? this.rightState.get() : own;
    if (!own?.waiting && this.isSettled(time, origin.at, rights)) return this.answer(tuple, time, rights);

    const left: Left = [time, value, origin, branch];
    if (!own?.waiting) {
      if (own) own.waiting = [left];
      else this.state.set({ ...emptyState(), waiting: [left] });
      this.awaitFirst(left);
    } else if (own.overflows || own.waiting.length >= MAX_INLINE_WAITING) {
      own.overflows = true;
      this.overflow.push(left);
    } else {
      own.waiting.push(left);
    }
  }

  private takeRight(tuple: Tuple, time: number): void {
    const rights = this.findOrCreateRights();
    if (rights.forgotten && time < rights.forgotten[1])
      return this.host.reject(
        tuple,
        `late: right tuples are kept only from ${showTime(rights.forgotten[1])}`,
      );

    const { value, origin } = tuple;
    const before = this.timeline.floor(rights, time);
    const usedUntil = (before ? before[3] : rights.usedUntil) ?? -Infinity;
    if (before?.[0] === time) {
      if (isDeepStrictEqual(before[1], value)) return this.host.drop('repeat');
      if (origin.at < before[2]) return this.host.drop('replaced');
      [before[1], before[2]] = [value, origin.at];
    } else {
      // Passing `usedUntil` on makes the next late tuple a dead letter too. A wild time would make them all late.
      const inherited = usedUntil <= origin.at + MAX_SKEW_MS ? usedUntil : -Infinity;
      this.timeline.insert(rights, [time, value, origin.at, inherited]);
      this.prune(rights);
    }
    if (usedUntil >= time) {
      this.host.reject(
        tuple,
        `late: left tuples up to ${showTime(usedUntil)} were joined without it. It counts for those that follow`,
      );
    }

    const disorderMs = rights.clock - time;
    if (disorderMs > (rights.disorderMs ?? 0) && disorderMs <= this.spec.waitMs)
      rights.disorderMs = disorderMs;
    rights.clock = time;
    if (this.host.common) this.releaseWaitingKeys(rights);
    else this.release(rights);
  }

  private findOrCreateRights(): KeyState {
    let rights = this.rightState.get();
    if (!rights) this.rightState.set((rights = emptyState()));
    return rights;
  }

  /** Left tuples before this event time have every right tuple that they need. */
  private passedTime({ clock, disorderMs = 0 }: History): number {
    return clock - Math.max(this.spec.latenessMs, disorderMs);
  }

  private isSettled(time: number, arrival: number, rights: History | undefined): boolean {
    const { progress, isRightOrdered } = this.host;
    if (after(arrival) <= progress.right.horizon) return true;
    // If several logs feed the right side, a later time from one proves nothing while another has a backlog.
    return (
      !!rights && time < this.passedTime(rights) && (isRightOrdered || arrival < progress.right.complete)
    );
  }

  /** Answers the current key's waiting tuples, up to the first that must wait longer. */
  private release(own: KeyState, timerHasFired = false): void {
    const { waiting } = own;
    if (!waiting) return;
    const rights = this.host.common ? this.rightState.get() : own;
    const key = this.host.currentKey();
    let count = 0;
    for (; count < MAX_PER_TURN && waiting.length > 0; count++) {
      const [time, value, origin, branch] = waiting[0]!;
      if (!this.isSettled(time, origin.at, rights)) break;
      waiting.shift();
      if (own.overflows && waiting.length === 0) this.refill(own);
      const tuple = new Tuple(value, key, origin, branch);
      tuple.heldBy = 'left';
      this.answer(tuple, time, rights);
    }
    if (waiting.length > 0) {
      if (count > 0 || timerHasFired) this.awaitFirst(waiting[0]!);
    } else if (own === rights) {
      own.waiting = undefined;
      this.state.wakeAt(undefined);
    } else {
      this.state.delete();
    }
  }

  private refill(own: KeyState): void {
    const { overflow } = this;
    while (own.waiting!.length < MAX_INLINE_WAITING && overflow.length > 0)
      own.waiting!.push(overflow.shift()!);
    own.overflows = overflow.length > 0;
  }

  private awaitFirst([time, , origin]: Left): void {
    this.host.setTimer(this.state, after(origin.at));
    if (!this.host.common) return;
    if (this.waitingKeys.length >= MAX_WAITING_KEYS) this.waitingKeys = emptyKeyQueue();
    this.waitingKeys.push([time, this.host.currentKey()]);
  }

  private releaseWaitingKeys(rights: History): void {
    const passed = this.passedTime(rights);
    const keys = new Set<string>();
    while (this.waitingKeys.length > 0 && this.waitingKeys.peek()![0] < passed)
      keys.add(this.waitingKeys.pop()![1]);
    for (const key of keys) {
      this.host.withKey(key, () => {
        const own = this.state.get();
        if (own) this.release(own, true);
      });
    }
  }

  private answer(left: Tuple, time: number, rights: History | undefined): void {
    const forgotten = rights?.forgotten;
    if (forgotten && forgotten[0] <= time && time < forgotten[1])
      return this.host.reject(left, `late: right tuples are kept only from ${showTime(forgotten[1])}`);

    const right = rights && this.timeline.floor(rights, time);
    // One device's wrong clock must not make a broadcast tuple, which every key shares, count as late.
    if (!this.host.common || time <= left.origin.at + MAX_SKEW_MS) {
      if (right) right[3] = Math.max(right[3], time);
      else this.noteUnmatched(rights ?? this.findOrCreateRights(), time);
    }
    this.host.emitCombined(left.value, right?.[1], left);
  }

  private noteUnmatched(rights: History, time: number): void {
    rights.usedUntil = Math.max(rights.usedUntil ?? -Infinity, time);
  }

  /** Forgets the right tuples that were superseded `historyMs` before any left tuple that is still to be answered. */
  private prune(rights: History): void {
    const { left, right } = this.host.progress;
    const until = Math.min(left.complete, right.horizon) - this.spec.historyMs;
    // Two at a time, so that a history shrinks again after a burst.
    for (let i = 0; i < 2 && rights.size > MIN_HISTORY && (rights.prunableAt ?? -Infinity) < until; i++) {
      const [time, , arrival] = this.timeline.at(rights, 1)!;
      rights.prunableAt = Math.max(arrival, Math.min(time, arrival + MAX_AHEAD_MS));
      if (rights.prunableAt >= until) return;
      const [from] = this.timeline.removeFirst(rights);
      rights.forgotten = [rights.forgotten?.[0] ?? from, time];
    }
  }
}

function emptyKeyQueue(): TinyQueue<[time: number, key: string]> {
  return new TinyQueue<[number, string]>([], ([a], [b]) => a - b);
}
