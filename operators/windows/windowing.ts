// What all windows share: when one closes, and what is late. A `Layout` says which windows a tuple is in.
import { emitEach, z, type Operator, type OperatorContext, type OperatorSpec } from 'freshet';
import { merge, type Observable } from 'rxjs';
import { summary, type Aggregate } from './aggregate.js';
import { markClosed, type Span } from './closed-spans.js';
import { anyClockWithin, forgetIdle, observe, type DeviceClocks } from './device-clocks.js';
import { DAY } from './grid.js';

/** What a window needs of a tuple. `sensor` names the device whose clock gave the time. */
export interface Timed {
  time: number;
  sensor?: string;
}

export type Windowed<T, Result> = Result & {
  key: string;
  start: number;
  /** The first instant after the window. */
  end: number;
  /** The tuple that opened the window, for its labels. */
  first: T;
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

type AnyAggregate = Aggregate<Timed, unknown, object>;

const MIN_DEFAULT_IDLE_MS = 10_000;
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
      "Stop waiting for a device after this much arrival time. Default: a window's length plus the lateness, and at least 10 s.",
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
  emitLate: z.boolean().default(false).describe('Emit late tuples as `{ late }`, besides counting them.'),
};

export interface OpenWindow extends Span {
  first: Timed;
  accumulator: unknown;
  /** The key's `tuples` when this window last took one. */
  used: number;
}

export interface KeyWindows {
  /** In order of time. */
  open: OpenWindow[];
  closed: Span[];
  clocks: DeviceClocks;
  tuples: number;
}

export interface Layout {
  /** The longest that a tuple's window can last after it. */
  reachMs: number;
  /** Folds the tuple into each of its windows that has not closed, and says whether there was one. */
  add(windows: KeyWindows, value: Timed, aggregate: AnyAggregate): boolean;
  /** The time that closing this window uses up. Those of different windows do not overlap. */
  claimOf(window: Span): Span;
}

type Emit = (output: object) => void;

export function windowing<I, O>(
  options: z.output<z.ZodObject<typeof sharedOptions>>,
  layout: Layout,
): OperatorSpec<I, O, KeyWindows> {
  const { latenessMs, maxSkewMs, maxOpen, emitLate } = options;
  const aggregate = options.aggregate ?? (summary as unknown as AnyAggregate);
  const idleMs = options.idleMs ?? Math.max(layout.reachMs + latenessMs, MIN_DEFAULT_IDLE_MS);
  const jumpMs = 2 * layout.reachMs + latenessMs;

  const isAwaited = ({ clocks }: KeyWindows, { start, end }: Span): boolean =>
    anyClockWithin(clocks, start - maxSkewMs, end + latenessMs);

  function build(ctx: OperatorContext<KeyWindows>) {
    function close(windows: KeyWindows, window: OpenWindow, emit: Emit): void {
      windows.open.splice(windows.open.indexOf(window), 1);
      markClosed(windows.closed, layout.claimOf(window), maxSkewMs, (gap) => !isAwaited(windows, gap));
      const { start, end, first, accumulator } = window;
      let result: object;
      try {
        result = aggregate.result(accumulator);
      } catch (error) {
        // The other windows that are due must still close.
        return ctx.reject(`the window from ${start} to ${end} has no result: ${String(error)}`);
      }
      emit({ ...result, key: ctx.key === '\0' ? '' : ctx.key, start, end, first });
    }

    function closeDue(windows: KeyWindows, now: number, emit: Emit): void {
      ctx.state.wakeAt(forgetIdle(windows.clocks, now, idleMs, ctx.listeningSince));
      for (const due of windows.open.filter((window) => !isAwaited(windows, window)))
        close(windows, due, emit);
      while (windows.open.length > maxOpen) {
        ctx.warn(`a key has over ${maxOpen} open windows, so one closed early: see maxOpen`);
        close(
          windows,
          windows.open.reduce((a, b) => (b.used < a.used ? b : a)),
          emit,
        );
      }
    }

    function onTuple(value: Timed, emit: Emit): void {
      if (typeof value?.time !== 'number' || !(Math.abs(value.time) < MAX_TIME)) {
        throw new Error('"time" is not a date in milliseconds');
      }
      const windows: KeyWindows = ctx.state.get() ?? { open: [], closed: [], clocks: new Map(), tuples: 0 };
      windows.tuples++;
      if (!layout.add(windows, value, aggregate)) {
        ctx.drop('late');
        if (emitLate) emit({ late: value });
        return;
      }
      ctx.state.set(windows);
      observe(windows.clocks, value.sensor ?? '', value.time, ctx.now, jumpMs);
      closeDue(windows, ctx.now, emit);
    }

    function onWake(time: number, emit: Emit): void {
      const windows = ctx.state.get();
      if (windows) closeDue(windows, time, emit);
    }

    return (source: Observable<I>) =>
      merge(emitEach(onWake)(ctx.wakes), emitEach(onTuple)(source as Observable<Timed>)) as Observable<O>;
  }

  return { windowMs: layout.reachMs, state: { timers: true }, implementations: { incremental: build } };
}
