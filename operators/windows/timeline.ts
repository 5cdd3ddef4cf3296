// Turns a key's changes of state into slices of time, none of which crosses the boundary of a window.
// All time before `through` has been sliced once. A reading that is older than that gives slices that correct it.
import type { NamedState, OperatorContext } from 'freshet';
import { endOfGrace } from '../devices.js';
import { checkLeap, indexFor, isFarAhead, MAX_LEAP_MS, thin, type Point } from '../history.js';
import type { Timed } from './assigner.js';
import type { Span } from './closed-spans.js';
import { classify, emptyHistory, type DeviceHistory } from './device-history.js';
import { isBetweenShifts, type Grid } from './grid.js';
import { canSplit, split } from './periods.js';

const HISTORY_POINTS = 128;

/** `ms` from `time` on were spent in `state`, and not in `was`. */
export interface Slice {
  time: number;
  ms: number;
  state: string;
  was?: string;
}

interface State<T> {
  points: Point<string>[];
  through: number;
  /** The tuple with the latest time, and its arrival. The device's clock is assumed to run on from there. */
  newest: { tuple: T; time: number; at: number };
}

export interface TimelineOptions {
  latenessMs: number;
  waitMs: number;
  maxSilenceMs: number;
}

type Emit = (slice: Slice) => void;

/** The current key's timeline. */
export class Timeline<T extends Timed> {
  /** Its timer fires when `onWake` should be called. */
  readonly stored: NamedState<State<T>>;
  private readonly clock: NamedState<DeviceHistory>;

  constructor(
    private readonly ctx: OperatorContext,
    private readonly grid: Grid,
    private readonly options: TimelineOptions,
  ) {
    this.stored = ctx.state.named('timeline');
    this.clock = ctx.state.named('clock');
  }

  /** Whether some of a window's time is still to be sliced. */
  holds({ end }: Span): boolean {
    return this.stored.get()!.through < end + this.options.latenessMs;
  }

  /** Takes a tuple, which may have no `state`. Returns false if it was dropped or rejected. */
  add(tuple: T, state: string | undefined, emit: Emit): boolean {
    const time = state !== undefined && this.isStuck(tuple) ? this.ctx.now : Math.round(tuple.time);
    const timeline = this.hear({ tuple, time, at: this.ctx.now });
    const isTaken = state === undefined || this.insert(timeline, { time, value: state }, emit);
    this.stored.wakeAt(this.nextWake(timeline));
    return isTaken;
  }

  /** The key has reported no change up to the end of a window. */
  onWake(emit: Emit): void {
    const timeline = this.stored.get()!;
    const earliest = endOfGrace(this.ctx.listeningSince, this.options.waitMs);
    if (this.ctx.now < earliest) return this.stored.wakeAt(earliest);
    this.advance(timeline, this.oldestOpen(timeline).end + this.options.latenessMs, emit);
    this.stored.wakeAt(this.nextWake(timeline));
  }

  /** Under a timestamp that never changes, each state would replace all those before it. */
  private isStuck(tuple: T): boolean {
    const history = this.clock.get() ?? emptyHistory();
    this.clock.set(history);
    if (classify(history, tuple, this.ctx.now, this.grid.shortestMs, 0) !== 'stuck') return false;
    this.ctx.warn(
      "a device's states change while its timestamp does not, so they are timed by their arrival",
    );
    return true;
  }

  private hear(heard: State<T>['newest']): State<T> {
    const { time, at } = heard;
    const timeline = this.stored.get();
    if (timeline) {
      const { newest } = timeline;
      checkLeap(time, at, newest);
      if (time > newest.time) timeline.newest = heard;
      const wasWrong = isFarAhead(newest.time, newest.at) && time < newest.time - MAX_LEAP_MS;
      if (!wasWrong || isFarAhead(time, at)) return timeline;
    }
    const fresh = { points: [], through: time, newest: heard };
    this.stored.set(fresh);
    return fresh;
  }

  private insert(timeline: State<T>, point: Point<string>, emit: Emit): boolean {
    const { points } = timeline;
    const { maxSilenceMs } = this.options;
    const index = indexFor(points, point.time);
    const [before, after] = [points[index - 1], points[index]];
    const isKnown = before?.value === point.value;
    if (isKnown && before.time === point.time) {
      this.ctx.drop('repeat');
      return false;
    }
    if (after?.forgotten === 'steady' && isKnown) return true;

    const end = Math.min(after?.time ?? timeline.through, point.time + maxSilenceMs);
    if (after?.forgotten || !canSplit(this.grid, point.time, after?.time ?? timeline.through)) {
      this.ctx.reject('late: the readings around it are forgotten');
      return false;
    }
    this.advance(timeline, point.time, emit);
    const coveredUntil = before
      ? Math.max(point.time, Math.min(end, before.time + maxSilenceMs))
      : point.time;
    if (!isKnown) this.slice(point.time, coveredUntil, point.value, before?.value, emit);
    this.slice(coveredUntil, end, point.value, undefined, emit);
    points.splice(indexFor(points, point.time), 0, point);
    thin(points, HISTORY_POINTS, (a, b) => a.value === b.value && b.time - a.time <= maxSilenceMs);
    return true;
  }

  /** Counts the time from `through` up to `time` in the latest state. */
  private advance(timeline: State<T>, time: number, emit: Emit): void {
    if (time <= timeline.through) return;
    const latest = timeline.points.at(-1);
    if (latest && canSplit(this.grid, timeline.through, time)) {
      const end = Math.min(time, latest.time + this.options.maxSilenceMs);
      this.slice(timeline.through, end, latest.value, undefined, (slice) => {
        timeline.through = slice.time;
        emit(slice);
      });
    } else if (latest) {
      this.ctx.warn('a gap between two readings is too long to fill, so it is counted in no state');
      // A late reading cannot correct time that was never counted.
      timeline.points.length = 0;
    }
    timeline.through = time;
  }

  private slice(from: number, to: number, state: string, was: string | undefined, emit: Emit): void {
    for (const { start, end, cell } of split(this.grid, from, to)) {
      if (!isBetweenShifts(this.grid, cell)) emit({ time: start, ms: end - start, state, was });
    }
  }

  private oldestOpen({ through }: State<T>): Span {
    const cell = this.grid.cellAt(through - this.options.latenessMs);
    return { start: this.grid.startOf(cell), end: this.grid.startOf(cell + 1) };
  }

  /** When the device's clock will have passed the oldest open window, unless there is nothing left to put in it. */
  private nextWake(timeline: State<T>): number | undefined {
    const { latenessMs, waitMs, maxSilenceMs } = this.options;
    const { newest, points } = timeline;
    const { start, end } = this.oldestOpen(timeline);
    if (start > newest.time && start >= (points.at(-1)?.time ?? -Infinity) + maxSilenceMs) return undefined;
    return Math.max(this.ctx.now, newest.at + (end + latenessMs - newest.time) + waitMs);
  }
}
