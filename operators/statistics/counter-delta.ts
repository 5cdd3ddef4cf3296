// The rises that a key has emitted always add up to the rises between its accepted readings, taken in order of time.
import { declarePart, emitEach, z, type OperatorContext, type OperatorSpec, type OptionsOf } from 'freshet';
import type { OperatorFunction } from 'rxjs';
import { checkLeap, indexFor, MAX_LEAP_MS, thin, type Point } from '../history.js';
import type { NumericReading } from '../reading.js';
import type { Grid } from '../windows/grid.js';
import { canSplit, periodGrid, periodOptions, split } from '../windows/periods.js';
import { checkDate } from '../windows/windowing.js';
import { decimalsOf, decimalSum, roundTo } from './decimals.js';

const HISTORY_POINTS = 32;
/** A counter whose readings have not fitted its history for this much arrival time has had its clock set back. */
const CLOCK_RESET_MS = 60_000;
/** A counter that was reset does not climb back to within this share of its count between two readings. */
const DEFAULT_JITTER_SHARE = 0.01;
/** A counter climbs gradually if it rises by less than this share of its count between two readings. */
const GRADUAL_SHARE = 0.1;
const PACE_TOLERANCE = 0.1;
/** A share of a rise has this many more decimals than the rise. */
const SHARE_DECIMALS = 3;

export const declaration = declarePart({
  name: 'counterDelta',
  summary:
    "Replaces a counter's value with its rise since the key's last reading. After a reset, the rise is the new value.",
  options: z.strictObject({
    wrapAt: z
      .number()
      .positive()
      .optional()
      .describe('The value at which the counter rolls over to 0, such as `2 ** 16`.'),
    jitter: z
      .number()
      .min(0)
      .optional()
      .describe('A fall of up to this much is noise, and not a reset. Default: under 1% of the count.'),
    spread: z
      .strictObject(periodOptions)
      .optional()
      .describe(
        'Share each rise among the windows that it spans: `sizeMs`, `months` or `shifts`, with their `timezone` and `offsetMs`.',
      ),
    amend: z
      .boolean()
      .default(false)
      .describe(
        'Let a late reading move part of an earlier rise to its own time, by emitting a negative one.',
      ),
  }),
});

type Options = z.output<typeof declaration.options>;

interface Count {
  time: number;
  value: number;
}

interface Counter {
  points: Point<number>[];
  /** When the newest point arrived. */
  heardAt: number;
  /** A reading since then that did not fit, and when it arrived. */
  misfit?: Count & { at: number };
}

export function counterDelta<T extends Count = NumericReading>(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, (o): OperatorSpec<T, T, Counter> => {
    const grid = o.spread && periodGrid(o.spread);
    return { state: {}, implementations: { exact: (ctx) => differentiate(ctx, o, grid) } };
  });
}

function differentiate<T extends Count>(
  ctx: OperatorContext<Counter>,
  { wrapAt = Infinity, jitter, amend }: Options,
  grid: Grid | undefined,
): OperatorFunction<T, T> {
  const hasWrapped = (from: number, to: number): boolean => from - to > wrapAt / 2;

  function rise({ value: from }: Count, { value: to }: Count): number {
    if (to >= from) return decimalSum(to, -from);
    return hasWrapped(from, to) ? decimalSum(decimalSum(wrapAt, -from), to) : to;
  }

  function isJitter(from: number, to: number): boolean {
    const fall = decimalSum(from, -to);
    return fall > 0 && (jitter === undefined ? fall < DEFAULT_JITTER_SHARE * from : fall <= jitter);
  }

  /** Many meters report 0 while they start. If the count then goes on from where it was, those readings were idle ones. */
  function mendDropout(points: Count[], { value }: Count): void {
    const index = points.findLastIndex((point) => point.value > 0);
    if (index < 1 || index === points.length - 1) return;
    const count = points[index]!.value;
    const isNear = (other: number): boolean => Math.abs(other - count) < GRADUAL_SHARE * count;
    const goesOn = value >= count ? isNear(value) : isJitter(count, value);
    if (!goesOn || !isNear(points[index - 1]!.value) || hasWrapped(count, 0)) return;
    for (const zero of points.slice(index + 1)) zero.value = count;
  }

  function sharesOf(from: Count, to: Count, amount = rise(from, to)): Count[] {
    if (!grid || from.time === to.time) return [{ time: to.time, value: amount }];
    if (canSplit(grid, from.time, to.time)) return spread(amount, grid, from.time, to.time);
    ctx.warn('a gap between two readings is too long to spread, so its rise has the time of the second');
    return [{ time: to.time, value: amount }];
  }

  /** A late reading may fall on either side of a known reset, but never makes a new one. */
  function fits(before: Count | undefined, late: Count, after: Point<number>): boolean {
    if (after.forgotten === 'changed') return false;
    if (!before) {
      const leadsUp = late.value <= after.value || hasWrapped(late.value, after.value);
      return leadsUp && after.time - late.time <= MAX_LEAP_MS;
    }
    const [followsOn, leadsUp] = [late.value >= before.value, late.value <= after.value];
    return before.value <= after.value ? followsOn && leadsUp : followsOn || leadsUp;
  }

  /** What to emit so that the results are as if `late` had come in order. */
  function corrections(before: Count | undefined, late: Count, after: Count): Count[] {
    if (!before) return sharesOf(late, after);
    if (amend) {
      return difference([...sharesOf(before, late), ...sharesOf(late, after)], sharesOf(before, after));
    }
    const missed = decimalSum(decimalSum(rise(before, late), rise(late, after)), -rise(before, after));
    return missed === 0 ? [] : sharesOf(before, late, missed);
  }

  function onLate(counter: Counter, point: Count, index: number): Count[] | void {
    const [before, after] = [counter.points[index - 1], counter.points[index]!];
    if (!fits(before, point, after)) return onMisfit(counter, point);
    if (after.forgotten) {
      return amend ? ctx.reject('late: the readings around it are forgotten') : ctx.drop('counted');
    }
    counter.points.splice(index, 0, point);
    const shares = corrections(before, point, after);
    return shares.length > 0 ? shares : ctx.drop('counted');
  }

  /** A wrong clock runs at the pace of arrival time, or stands still. Old readings that are sent again do neither. */
  function showsClockSetBack(counter: Counter, point: Count): boolean {
    // Replayed dead letters are no evidence about the clock.
    if (ctx.isOverdue) return false;
    const first = (counter.misfit ??= { ...point, at: ctx.now });
    const waitedMs = ctx.now - first.at;
    if (waitedMs < CLOCK_RESET_MS) return false;
    counter.misfit = { ...point, at: ctx.now };
    if (point.time === first.time) return point.value !== first.value;
    return Math.abs(point.time - first.time - waitedMs) <= PACE_TOLERANCE * waitedMs;
  }

  function onMisfit(counter: Counter, point: Count): Count[] | void {
    if (!showsClockSetBack(counter, point)) {
      return ctx.reject("late: its time and value do not fit among the counter's other readings");
    }
    ctx.warn("a counter's clock seems to have been set back, so its readings count from the new time");
    ctx.state.set({ points: [{ ...point, forgotten: 'changed' }], heardAt: ctx.now });
    return [{ time: point.time, value: rise(counter.points.at(-1)!, point) }];
  }

  function onPoint(point: Count): Count[] | void {
    const counter = ctx.state.get();
    if (!counter) return ctx.state.set({ points: [point], heardAt: ctx.now });
    const { points, heardAt } = counter;
    const newest = points.at(-1)!;
    checkLeap(point.time, ctx.now, { time: newest.time, at: heardAt });
    thin(points, HISTORY_POINTS, (earlier, later) => earlier.value <= later.value);

    let index = indexFor(points, point.time);
    // Readings that share a timestamp are in order of value.
    while (points[index - 1]?.time === point.time && points[index - 1]!.value > point.value) index--;
    if (index > 0 && isSame(points[index - 1]!, point)) return ctx.drop('repeat');
    if (index < points.length) return onLate(counter, point, index);

    mendDropout(points, point);
    if (isJitter(newest.value, point.value)) return ctx.drop('jitter');
    points.push(point);
    ctx.state.set({ points, heardAt: ctx.now });
    return sharesOf(newest, point);
  }

  return emitEach((reading, emit) => {
    checkDate(reading);
    const { time, value } = reading;
    if (!Number.isFinite(value)) throw new Error('"value" is not a finite number');
    if (value < 0) throw new Error('"value" is negative, and a counter starts at 0');
    if (value > wrapAt) throw new Error('"value" is over "wrapAt"');
    for (const share of onPoint({ time, value }) ?? []) emit({ ...reading, ...share });
  });
}

const isSame = (a: Count, b: Count): boolean => a.time === b.time && a.value === b.value;

/** Shares in proportion to time, each dated at its start. Rounding the running total makes them add up exactly. */
function spread(amount: number, grid: Grid, from: number, to: number): Count[] {
  const decimals = decimalsOf(amount) + SHARE_DECIMALS;
  const upTo = (time: number): number => roundTo(decimals, amount * ((time - from) / (to - from)));
  return Array.from(split(grid, from, to), ({ start, end }) => ({
    time: start,
    value: decimalSum(end === to ? amount : upTo(end), -upTo(start)),
  }));
}

/** The changes that turn the `emitted` shares into the `wanted` ones, in order of time. */
function difference(wanted: Count[], emitted: Count[]): Count[] {
  const changes = new Map<number, number>();
  for (const { time, value } of wanted) changes.set(time, decimalSum(changes.get(time) ?? 0, value));
  for (const { time, value } of emitted) changes.set(time, decimalSum(changes.get(time) ?? 0, -value));
  return Array.from(changes, ([time, value]) => ({ time, value }))
    .filter(({ value }) => value !== 0)
    .sort((a, b) => a.time - b.time);
}
