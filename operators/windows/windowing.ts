// What all windows share: when one closes, and what becomes of late data.
import { deserialize, serialize } from 'node:v8';
import { emitEach, z, type Operator, type OperatorContext, type OperatorSpec } from 'freshet';
import { merge, type Observable } from 'rxjs';
import { DeviceRecords } from '../devices.js';
import { summary, type Aggregate } from './aggregate.js';
import { markClosed, type Span } from './closed-spans.js';
import { anyClockWithin, forgetIdle, observe, type DeviceClocks } from './device-clocks.js';
import { judge, noHabits, type Habits } from './device-habits.js';
import { DAY, HOUR } from './grid.js';
import { KeptWindows } from './kept-windows.js';
import type { AnyAggregate, WindowAssigner, Reopener, Timed, Timeline, Window } from './assigner.js';

export type Windowed<T, Result> = Result & {
  key: string;
  start: number;
  /** The first instant after the window. */
  end: number;
  /** The tuple that opened the window, for its labels. */
  first: T;
  /** 0 at first, and one more each time that late data amends the window. */
  revision: number;
  /** The earlier results that this one takes the place of, where late data has moved a session's bounds. */
  replaces?: { start: number; end: number }[];
};

/** A tuple whose windows had all closed. */
export interface Late<T> {
  late: T;
}

export function isLate<Output extends object>(output: Output): output is Extract<Output, Late<unknown>> {
  return !('start' in output);
}

export function isWindow<Output extends object>(output: Output): output is Exclude<Output, Late<unknown>> {
  return 'start' in output;
}

/** The options that decide an operator's types, which a schema cannot express. */
export type WindowOptions<Declared, T, Accumulator, Result extends object, EmitLate> = Omit<
  Declared,
  'aggregate' | 'emitLate'
> & { aggregate?: Aggregate<T, Accumulator, Result>; emitLate?: EmitLate };

export type WindowOperator<T, Result, EmitLate> = NoInfer<
  Operator<T, Windowed<T, Result> | (EmitLate extends true ? Late<T> : never)>
>;

const MIN_DEFAULT_IDLE_MS = 10_000;
/** A device that saves readings up is given this many times its expected pause, to allow for jitter. */
const SLACK = 1.25;
/** A reading that is this old when it arrives was saved up. */
const SAVED_UP_MS = 1_000;
const DEFAULT_KEPT = { windows: 1_000, leastMs: HOUR, mostMs: 7 * DAY };
/** Only windows that are strewn over the future leave a key this many stretches of closed time. */
const MAX_CLOSED_SPANS = 256;
/** The year 10000. It keeps arithmetic on times exact, and dates printable. */
const MAX_TIME = 253_402_300_800_000;

export const duration = z
  .int()
  .min(1)
  .max(3_660 * DAY);

const isAggregate = (given: unknown): boolean =>
  (['create', 'add', 'result'] as const).every(
    (part) => typeof (given as AnyAggregate)?.[part] === 'function',
  );

export const sharedOptions = {
  aggregate: z
    .custom<AnyAggregate>(isAggregate, 'expected the functions create, add and result')
    .optional()
    .describe('Your own fold. Without it: count, sum, mean, min, max and stddev of `value`.'),
  latenessMs: z.int().min(0).default(0).describe('How long, in event time, a window waits after its end.'),
  idleMs: duration
    .optional()
    .describe(
      "Stop waiting for a device after this much arrival time. By default it follows the window's length and how often the device reports.",
    ),
  maxSkewMs: z
    .int()
    .min(0)
    .default(DAY)
    .describe('A window does not wait for a device further behind than this.'),
  maxOpen: z
    .int()
    .min(1)
    .max(100_000)
    .default(2_000)
    .describe('Open windows a key. Past it, the longest unused closes early.'),
  amend: z
    .boolean()
    .optional()
    .describe(
      'Emit a closed window again when late data changes it. Default: on, unless a later step has state or `emitLate` is set.',
    ),
  amendMs: duration
    .optional()
    .describe(
      'How long after its last result a window can be amended, in arrival time. Default: 1,000 windows, from an hour to a week.',
    ),
  emitLate: z
    .boolean()
    .default(false)
    .describe('Emit late tuples as `{ late }` and count them, in place of rejecting them.'),
};

interface KeyWindows extends Timeline {
  clocks: DeviceClocks;
  habits?: Map<string, Habits>;
}

type Emit = (output: object) => void;

export function windowing<I, O>(
  options: z.output<z.ZodObject<typeof sharedOptions>>,
  layout: WindowAssigner,
): OperatorSpec<I, O, KeyWindows> {
  const { latenessMs, maxSkewMs, maxOpen, emitLate } = options;
  const { reachMs, stepMs } = layout;
  const aggregate = options.aggregate ?? (summary as unknown as AnyAggregate);
  const waitFor = (intervalMs: number): number => Math.ceil(SLACK * intervalMs) + latenessMs;
  const idleMs = options.idleMs ?? Math.max(reachMs + latenessMs, MIN_DEFAULT_IDLE_MS);
  const jumpMs = 2 * reachMs + latenessMs;
  const amendMs =
    options.amendMs ??
    Math.min(Math.max(DEFAULT_KEPT.windows * stepMs, DEFAULT_KEPT.leastMs), DEFAULT_KEPT.mostMs);

  const isAwaited = ({ clocks }: KeyWindows, { start, end }: Span): boolean =>
    anyClockWithin(clocks, start - maxSkewMs, end + latenessMs);

  function build(ctx: OperatorContext<KeyWindows>) {
    const amends = options.amend ?? (ctx.statelessDownstream && !emitLate);
    const kept = new KeptWindows(ctx, layout, amendMs);
    const devices = new DeviceRecords(ctx.state.map<Habits>('habits'));
    const amending: Reopener = {
      allowed: amends,
      get: (name) => kept.get(name),
      remove: (window) => kept.remove(window),
    };
    const notAmending = { ...amending, allowed: false };

    /** Takes the window's next result. It throws what the aggregate throws. */
    function takeResult(window: Window): object {
      const { start, end, first, accumulator, revision = 0, replaces } = window;
      // A user's result may share parts with its accumulator, or use it up.
      if (amends && options.aggregate) window.accumulator = deserialize(serialize(accumulator));
      const key = ctx.key === '\0' ? '' : ctx.key;
      const result = { ...aggregate.result(accumulator), key, start, end, first, revision };
      window.revision = revision + 1;
      if (!replaces) return result;
      window.replaces = undefined;
      return { ...result, replaces };
    }

    function closeForGood(windows: KeyWindows, window: Window): void {
      const isSettled = (gap: Span): boolean =>
        (gap.end <= ctx.now || gap.end - gap.start <= maxSkewMs) && !isAwaited(windows, gap);
      markClosed(windows.closed, layout.claimOf(window), isSettled);
    }

    function retire(windows: KeyWindows, window: Window): void {
      if (amends) kept.keep(window);
      else closeForGood(windows, window);
    }

    /** For a window that has left `open`. A first result goes out at once, and a revision with the next batch. */
    function close(windows: KeyWindows, window: Window, emit: Emit): void {
      windows.keptUntil = Math.max(windows.keptUntil ?? -Infinity, window.end);
      windows.longestKeptMs = Math.max(windows.longestKeptMs ?? 0, window.end - window.start);
      if (window.revision) return kept.keepUnsent(window);
      let result: object;
      try {
        result = takeResult(window);
      } catch {
        // It is tried again by timer. To reject it now would blame a tuple that has been counted.
        return kept.keepUnsent(window);
      }
      retire(windows, window);
      emit(result);
    }

    function closeDue(windows: KeyWindows, emit: Emit): void {
      ctx.state.wakeAt(forgetIdle(windows.clocks, ctx.now, idleMs, ctx.listeningSince));
      const isDue = (window: Window): boolean => !isAwaited(windows, window);
      if (windows.open.some(isDue)) {
        const due = windows.open.filter(isDue);
        windows.open = windows.open.filter((window) => !isDue(window));
        for (const window of due) close(windows, window, emit);
      }
      while (windows.open.length > maxOpen) {
        ctx.warn(`a key has over ${maxOpen} open windows, so one closed early: see maxOpen`);
        const unused = windows.open.reduce((a, b) => (b.used < a.used ? b : a));
        windows.open.splice(windows.open.indexOf(unused), 1);
        close(windows, unused, emit);
      }
    }

    function habitsOf(windows: KeyWindows, device: string): Habits {
      const inline = (windows.habits ??= new Map<string, Habits>());
      let habits = devices.get(inline, device);
      if (!habits) devices.set(inline, device, (habits = noHabits()));
      return habits;
    }

    function onLate(value: Timed, isRepeat: boolean, emit: Emit): void {
      if (emitLate) {
        ctx.drop('late');
        emit({ late: value });
      } else if (isRepeat) ctx.reject("late: it repeats its device's last reading, whose window has closed");
      else if (amends) ctx.reject('late: its window closed too long ago to be amended; see amendMs');
      else ctx.reject('late: its window has closed, and this step does not amend; see latenessMs and amend');
    }

    function onTuple(value: Timed, emit: Emit): void {
      if (typeof value?.time !== 'number' || !(Math.abs(value.time) < MAX_TIME)) {
        throw new Error('"time" is not a date in milliseconds');
      }
      const { now } = ctx;
      let windows = ctx.state.get();
      if (!windows) ctx.state.set((windows = { open: [], closed: [], clocks: new Map(), tuples: 0 }));
      let device = value.sensor ?? '';
      // Replayed dead letters get a clock of their own, or they would close the window that their device is in.
      if (ctx.isOverdue && now < habitsOf(windows, device).heardAt) device += '\0overdue';
      const habits = habitsOf(windows, device);
      const verdict = judge(habits, value, now, reachMs, latenessMs);
      if (verdict === 'stuck') {
        ctx.warn("a device's values change while its timestamp does not, so they are timed by their arrival");
        value = { ...value, time: now };
      }
      if (windows.closed.length >= MAX_CLOSED_SPANS && value.time > now + DAY) {
        throw new Error('"time" is over a day ahead, and this key has had too many such times');
      }

      windows.tuples++;
      const outcome = layout.add(windows, verdict === 'repeat' ? notAmending : amending, value, aggregate);
      if (outcome === 'late') return onLate(value, verdict === 'repeat', emit);
      ctx.windowed(value.time);
      // A device that only amends the past must not hold up the present.
      if (outcome === 'added') {
        const guessMs = now - value.time >= SAVED_UP_MS ? reachMs : undefined;
        const intervalMs = options.idleMs === undefined ? (habits.intervalMs ?? guessMs) : undefined;
        observe(windows.clocks, device, value.time, now, jumpMs, intervalMs && now + waitFor(intervalMs));
      }
      closeDue(windows, emit);
    }

    function sendRevisions(windows: KeyWindows, emit: Emit): void {
      for (const window of kept.takeUnsent()) {
        let result: object | undefined;
        try {
          result = takeResult(window);
        } catch (error) {
          const { start, end, first, accumulator } = window;
          ctx.reject(`the window from ${start} to ${end} has no result: ${String(error)}`, {
            held: { start, end, first, accumulator },
          });
        }
        retire(windows, window);
        if (result) emit(result);
      }
    }

    function expire(windows: KeyWindows): void {
      for (const window of kept.takeExpired()) closeForGood(windows, window);
    }

    const onWake = (wakes: Observable<number>, handle: (windows: KeyWindows, emit: Emit) => void) =>
      emitEach((_: number, emit: Emit) => {
        const windows = ctx.state.get();
        if (windows) handle(windows, emit);
      })(wakes);

    return (source: Observable<I>) =>
      merge(
        onWake(ctx.wakes, closeDue),
        onWake(kept.revisionTimer.wakes, sendRevisions),
        onWake(kept.expiryTimer.wakes, expire),
        emitEach(onTuple)(source as Observable<Timed>),
      ) as Observable<O>;
  }

  return { windowMs: layout.reachMs, state: { timers: true }, implementations: { incremental: build } };
}
