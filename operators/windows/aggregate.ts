/** Folds a window's tuples into its result. The accumulator is checkpointed, so it holds plain data. */
export interface Aggregate<T, Accumulator, Result extends object> {
  create(): Accumulator;
  /** May change the accumulator in place. Throwing before any change rejects the tuple. */
  add(accumulator: Accumulator, value: T): Accumulator;
  /** Sessions need it, for a tuple that joins two of them. */
  merge?(earlier: Accumulator, later: Accumulator): Accumulator;
  result(accumulator: Accumulator): Result;
}

export interface Summary {
  count: number;
  sum: number;
  mean: number;
  min: number;
  max: number;
  /** The population's standard deviation. */
  stddev: number;
}

interface Moments extends Omit<Summary, 'stddev'> {
  /** The sum of squared distances from the mean, which stays accurate where raw squares would cancel. */
  spread: number;
}

/** Squares of larger values would overflow, and spoil the whole window. */
const MAX_VALUE = 1e140;

function merge(into: Moments, other: Moments): Moments {
  const distance = other.mean - into.mean;
  const share = other.count / (into.count + other.count);
  into.spread += other.spread + distance * into.count * share * distance;
  into.mean += distance * share;
  into.count += other.count;
  into.sum += other.sum;
  into.min = Math.min(into.min, other.min);
  into.max = Math.max(into.max, other.max);
  return into;
}

export const summary: Aggregate<{ value: number }, Moments, Summary> = {
  create: () => ({ count: 0, sum: 0, mean: 0, min: Infinity, max: -Infinity, spread: 0 }),
  add(moments, { value }) {
    if (!Number.isFinite(value)) throw new Error('"value" is not a finite number');
    if (Math.abs(value) > MAX_VALUE) throw new Error('"value" is too large to calculate with');
    return merge(moments, { count: 1, sum: value, mean: value, min: value, max: value, spread: 0 });
  },
  merge,
  result: ({ spread, ...rest }) => ({ ...rest, stddev: Math.sqrt(spread / rest.count) }),
};
