import { declarePart, emitEach, z, type Operator, type OperatorContext, type OptionsOf } from 'freshet';
import { map, merge, type OperatorFunction } from 'rxjs';
import { callback } from '../options.js';
import type { Reading } from '../reading.js';
import type { Aggregate } from './aggregate.js';
import type { AnyAggregate, Timed, WindowAssigner } from './assigner.js';
import { fixedAssigner } from './fixed-assigner.js';
import { MAX_SPLIT, periodGrid, periodOptions } from './periods.js';
import { Timeline, type Slice } from './timeline.js';
import { checkDate, duration, sharedOptions, WINDOW_STATE, windowPipe, type Windowed } from './windowing.js';

export const declaration = declarePart({
  name: 'timeInState',
  summary: 'Adds up how long each key was in each state, for each window, month or shift.',
  options: z.strictObject({
    ...periodOptions,
    state: callback<(value: Timed) => unknown>()
      .optional()
      .describe(
        'A function from a tuple to its state, or to `undefined` if it reports none. Default: its `value`.',
      ),
    aggregate: sharedOptions.aggregate.describe(
      "A fold over each window's tuples, whose fields join the result.",
    ),
    maxSilenceMs: duration
      .max(MAX_SPLIT.ms)
      .default(MAX_SPLIT.ms)
      .describe('How long a state lasts without being reported again. Later time is counted in no state.'),
    waitMs: duration
      .default(10_000)
      .describe("How long after a window's end a silent key's result is emitted."),
    latenessMs: sharedOptions.latenessMs,
    amend: sharedOptions.amend,
    amendMs: sharedOptions.amendMs,
  }),
});

export type TimeInStateOptions<T, Accumulator, Result extends object> = Omit<
  OptionsOf<typeof declaration>,
  'state' | 'aggregate'
> & {
  state?: (value: T) => string | number | boolean | undefined;
  aggregate?: Aggregate<T, Accumulator, Result>;
};

export interface StateDurations {
  /** Milliseconds by state. A state that did not occur is absent. */
  durations: Partial<Record<string, number>>;
  /** The shift's name, with `shifts`. */
  shift?: string;
}

/** What the windows are given: a slice, a tuple for the user's aggregate, or a tick that only moves their clock. */
type Entry = { tuple: Timed; time: number } & ({ kind: 'tuple' | 'tick' } | ({ kind: 'slice' } & Slice));

export function timeInState<T extends Timed = Reading, Accumulator = unknown, Result extends object = object>(
  options: TimeInStateOptions<T, Accumulator, Result>,
): NoInfer<Operator<T, Windowed<T, StateDurations & Result>>> {
  return declaration.operator(options, (o) => {
    const grid = periodGrid(o);
    const assigner = ignoringTicks(fixedAssigner(grid));
    const { latenessMs, amend, amendMs, waitMs: idleMs } = o;
    const aggregate = durationsWith(o.aggregate) as AnyAggregate;
    const shared = z.object(sharedOptions).parse({ latenessMs, amend, amendMs, idleMs, aggregate });

    function build(ctx: OperatorContext): OperatorFunction<T, Windowed<T, StateDurations & Result>> {
      const timeline = new Timeline<T>(ctx, grid, o);
      const windows = windowPipe<Entry, Windowed<Entry, StateDurations & Result>>(
        ctx,
        shared,
        assigner,
        (window) => timeline.holds(window),
      );
      return (source) =>
        source.pipe(
          entriesOf(timeline, o.state, o.aggregate !== undefined),
          windows,
          map((result) => ({ ...result, first: result.first.tuple as T })),
        );
    }

    return { windowMs: assigner.reachMs, state: WINDOW_STATE, implementations: { incremental: build } };
  });
}

function entriesOf<T extends Timed>(
  timeline: Timeline<T>,
  stateOf: ((tuple: T) => unknown) | undefined,
  isAggregated: boolean,
): OperatorFunction<T, Entry> {
  type Emit = (entry: Entry) => void;

  function nameOfState(tuple: T): string | undefined {
    const state = stateOf ? stateOf(tuple) : (tuple as Partial<Reading>).value;
    if (state === undefined && stateOf) return undefined;
    if (typeof state === 'string') return state;
    if (typeof state === 'boolean' || Number.isFinite(state)) return JSON.stringify(state);
    throw new Error('a state must be text, a number or a boolean; see the option "state"');
  }

  const slicesTo = (emit: Emit) => (slice: Slice) =>
    emit({ kind: 'slice', tuple: timeline.stored.get()!.newest.tuple, ...slice });

  function tick(emit: Emit): void {
    const { newest, through } = timeline.stored.get()!;
    emit({ kind: 'tick', tuple: newest.tuple, time: through });
  }

  function onTuple(tuple: T, emit: Emit): void {
    checkDate(tuple);
    if (!timeline.add(tuple, nameOfState(tuple), slicesTo(emit))) return;
    if (isAggregated) emit({ kind: 'tuple', tuple, time: tuple.time });
    tick(emit);
  }

  function onWake(_: number, emit: Emit): void {
    timeline.onWake(slicesTo(emit));
    tick(emit);
  }

  return (source) => merge(emitEach(onWake)(timeline.stored.wakes), emitEach(onTuple)(source));
}

function ignoringTicks(assigner: WindowAssigner): WindowAssigner {
  return {
    ...assigner,
    add: (windows, kept, entry, aggregate) =>
      (entry as Entry).kind === 'tick' ? 'added' : assigner.add(windows, kept, entry, aggregate),
  };
}

interface Totals {
  durations: Map<string, number>;
  inner: unknown;
}

function durationsWith(inner: AnyAggregate | undefined): Aggregate<Entry, Totals, StateDurations> {
  function count({ durations }: Totals, state: string, ms: number): void {
    const total = (durations.get(state) ?? 0) + ms;
    if (total === 0) durations.delete(state);
    else durations.set(state, total);
  }

  return {
    create: () => ({ durations: new Map(), inner: inner?.create() }),
    add(totals, entry) {
      if (entry.kind !== 'slice') return { ...totals, inner: inner?.add(totals.inner, entry.tuple) };
      count(totals, entry.state, entry.ms);
      if (entry.was !== undefined) count(totals, entry.was, -entry.ms);
      return totals;
    },
    result: (totals) => ({ ...inner?.result(totals.inner), durations: Object.fromEntries(totals.durations) }),
  };
}
