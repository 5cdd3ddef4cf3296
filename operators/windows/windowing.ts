// What all windows share: when one closes, and what becomes of late data.
import { deserialize, serialize } from 'node:v8';
import { emitEach, z, type Operator, type OperatorContext, type OperatorSpec } from 'freshet';
import { merge, type Observable, type OperatorFunction } from 'rxjs';
import { DeviceRecords } from '../devices.js';
import { summary, type Aggregate } from './aggregate.js';
import { markClosed, type Span } from './closed-spans.js';
import { anyClockWithin, forgetIdle, observe, type DeviceClocks } from './device-clocks.js';
import { classify, emptyHistory, type DeviceHistory } from './device-history.js';
import { DAY, HOUR } from './grid.js';
import { KeptWindows } from './kept-windows.js';
import type { AnyAggregate, WindowAssigner, Reopener, Timed, KeyedWindows, Window } from './assigner.js';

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
/** A device that uploads in batches is awaited for this many times its usual interval, to allow for jitter. */
const SLACK = 1.25;
/** A reading that is this old on arrival was buffered by its device. */
const BUFFERED_AFTER_MS = 1_000;
const DEFAULT_KEPT = { windows: 1_000, leastMs: HOUR, mostMs: 7 * DAY };
/** A key reaches this many closed ranges only if its timestamps are scattered over the future. */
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
    .describe('The most open windows for one key. Beyond that, the least recently used closes early.'),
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

interface WindowState extends KeyedWindows {
  clocks: DeviceClocks;
  /** By device. This name, and that of the map state, are part of the stored format. */
  habits?: Map<string, DeviceHistory>;
}

type Emit = (output: object) => void;

type SharedOptions = z.output<z.ZodObject<typeof sharedOptions>>;

export function checkDate(value: Timed): void {
  if (typeof value?.time !== 'number' || !(Math.abs(value.time) < MAX_TIME)) {
    throw new Error('"time" is not a date in milliseconds');
  }
}

export const WINDOW_STATE = {
  timers: true,
  show: { open: { start: true, end: true, accumulator: true } },
} as const;

export function windowing<I, O>(
  options: SharedOptions,
  assigner: WindowAssigner,
): OperatorSpec<I, O, WindowState> {
  return {
    windowMs: assigner.reachMs,
    state: WINDOW_STATE,
    implementations: { incremental: (ctx) => windowPipe(ctx, options, assigner) },
  };
}

/** `isHeld` keeps a window open although no device is awaited. It is asked again after each tuple. */
export function windowPipe<I, O>(
  context: OperatorContext,
  options: SharedOptions,
  assigner: WindowAssigner,
  isHeld?: (window: Span) => boolean,
): OperatorFunction<I, O> {
  const ctx = context as OperatorContext<WindowState>;
  const { latenessMs, maxSkewMs, maxOpen, emitLate } = options;
  const { reachMs, stepMs, deadline } = assigner;
  const patienceMs = deadline?.graceMs ?? reachMs;
  const aggregate = options.aggregate ?? (summary as unknown as AnyAggregate);
  const waitFor = (intervalMs: number): number => Math.ceil(SLACK * intervalMs) + latenessMs;
  const idleMs = options.idleMs ?? Math.max(patienceMs + latenessMs, MIN_DEFAULT_IDLE_MS);
  const jumpMs = 2 * reachMs + latenessMs;
  const amendMs =
    options.amendMs ??
    Math.min(Math.max(DEFAULT_KEPT.windows * stepMs, DEFAULT_KEPT.leastMs), DEFAULT_KEPT.mostMs);

  const isAwaited = ({ clocks }: WindowState, { start, end }: Span): boolean =>
    anyClockWithin(clocks, start - maxSkewMs, end + latenessMs);

  const amends = options.amend ?? (ctx.statelessDownstream && !emitLate);
  const kept = new KeptWindows(ctx, assigner, amendMs);
  const devices = new DeviceRecords(ctx.state.map<DeviceHistory>('habits'));
  const amending: Reopener = {
    allowed: amends,
    get: (name) => kept.get(name),
    remove: (window) => kept.remove(window),
  };
  const notAmending = { ...amending, allowed: false };

  /** Computes the window's next result. Throws if the aggregate does. */
  function takeResult(window: Window): object {
    const { start, end, first, accumulator, revision = 0, replaces } = window;
    // The window keeps a copy, since a user's `result` may change the accumulator or return parts of it.
    if (amends && options.aggregate) window.accumulator = deserialize(serialize(accumulator));
    const key = ctx.key === '\0' ? '' : ctx.key;
    const result = {
      ...aggregate.result(accumulator),
      ...assigner.labelsOf?.(window),
      key,
      start,
      end,
      first,
      revision,
    };
    window.revision = revision + 1;
    if (!replaces) return result;
    window.replaces = undefined;
    return { ...result, replaces };
  }

  function finalize(windows: WindowState, window: Window): void {
    const isSettled = (gap: Span): boolean =>
      (gap.end <= ctx.now || gap.end - gap.start <= maxSkewMs) && !isAwaited(windows, gap);
    markClosed(windows.closed, assigner.finalRangeOf(window), isSettled);
  }

  function retire(windows: WindowState, window: Window): void {
    if (amends) kept.keep(window);
    else finalize(windows, window);
  }

  /** Handles a window that was removed from `open`. A first result is emitted at once, and a revision with the next batch. */
  function close(windows: WindowState, window: Window, emit: Emit): void {
    windows.keptUntil = Math.max(windows.keptUntil ?? -Infinity, window.end);
    windows.longestKeptMs = Math.max(windows.longestKeptMs ?? 0, window.end - window.start);
    if (window.revision) return kept.keepUnsent(window);
    let result: object;
    try {
      result = takeResult(window);
    } catch {
      // The revision timer tries again. Throwing here would reject the current tuple, which is already counted.
      return kept.keepUnsent(window);
    }
    retire(windows, window);
    emit(result);
  }

  function closeDue(windows: WindowState, emit: Emit): void {
    ctx.state.wakeAt(forgetIdle(windows.clocks, ctx.now, idleMs, ctx.listeningSince));
    const isDue = (window: Window): boolean => !isAwaited(windows, window) && !isHeld?.(window);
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

  function historyOf(windows: WindowState, device: string): DeviceHistory {
    const inline = (windows.habits ??= new Map<string, DeviceHistory>());
    let history = devices.get(inline, device);
    if (!history) devices.set(inline, device, (history = emptyHistory()));
    return history;
  }

  /** Until when a device is awaited although it is idle, if it is at all. */
  function expectedBy(history: DeviceHistory, time: number, now: number): number | undefined {
    if (options.idleMs !== undefined) return undefined;
    const intervalMs = history.intervalMs ?? (now - time >= BUFFERED_AFTER_MS ? patienceMs : undefined);
    const waitMs = intervalMs && waitFor(intervalMs);
    if (deadline) return now + Math.max(waitMs ?? 0, deadline.endOf(time) - time + idleMs);
    return waitMs && now + waitMs;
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
    checkDate(value);
    const { now } = ctx;
    let windows = ctx.state.get();
    if (!windows) ctx.state.set((windows = { open: [], closed: [], clocks: new Map(), tuples: 0 }));
    let device = value.sensor ?? '';
    // Replayed dead letters get a separate clock, so that they cannot close the device's current window.
    if (ctx.isOverdue && now < historyOf(windows, device).heardAt) device += '\0overdue';
    const history = historyOf(windows, device);
    const kind = classify(history, value, now, patienceMs, latenessMs);
    if (kind === 'stuck') {
      ctx.warn("a device's values change while its timestamp does not, so they are timed by their arrival");
      value = { ...value, time: now };
    }
    if (windows.closed.length >= MAX_CLOSED_SPANS && value.time > now + DAY) {
      throw new Error('"time" is over a day ahead, and this key has had too many such times');
    }

    windows.tuples++;
    const outcome = assigner.add(windows, kind === 'repeat' ? notAmending : amending, value, aggregate);
    if (outcome === 'late') return onLate(value, kind === 'repeat', emit);
    if (outcome === 'outside') ctx.drop('between shifts');
    ctx.windowed(value.time);
    // A tuple that only amends old windows does not move its device's clock, which would delay the current window.
    if (outcome !== 'amended')
      observe(windows.clocks, device, value.time, now, jumpMs, expectedBy(history, value.time, now));
    closeDue(windows, emit);
  }

  function sendRevisions(windows: WindowState, emit: Emit): void {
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

  function expire(windows: WindowState): void {
    for (const window of kept.takeExpired()) finalize(windows, window);
  }

  const onWake = (wakes: Observable<number>, handle: (windows: WindowState, emit: Emit) => void) =>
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
