// Chooses the rates to try, in four phases: a quick ramp, an overload, a bisection, and the points below the limit.

const RAMP_FACTOR = 4;
const OVERLOAD_FACTOR = 2;
/** The bisection ends when the lowest rate that failed is at most this many times the highest that did not. */
const PRECISION = 1.05;
const FIRST_STEP = 1.1;
const CURVE = [0.75, 0.5, 0.25, 0.1];
/** A throughput far below the rate tells of a pause, and not of the limit. */
const MAX_FALL = 8;

/** For each phase: a trial's length, and the backlog that ends it early. Both are shares of the whole time. */
const PHASES = {
  ramp: { length: 0.01, maxBacklog: 0.01 },
  overload: { length: 0.08, maxBacklog: 0.04 },
  bisection: { length: 0.04, maxBacklog: 0.02 },
  curve: { length: 0.03, maxBacklog: 0.02 },
};
/** The share of the time by which each phase should have ended. */
const ENDS = { ramp: 0.3, overload: 0.55, bisection: 0.8 };
/** A slow trial is stretched to this many messages, up to this many times its length. */
const STRETCH = { messages: 16, times: 2.5 };
const MIN_TRIAL_MS = 600;

export type Phase = keyof typeof PHASES;

export interface Load {
  phase: Phase;
  /** Messages a second. */
  rate: number;
  ms: number;
  /** The trial fails at once if this much input waits. */
  maxBacklogMs: number;
}

export interface Outcome {
  rate: number;
  sustained: boolean;
  /** The rate at which messages were handled. */
  throughput: number;
  /** Tasks were added, moved or switched, so the limit may have changed. */
  adapted: boolean;
}

export interface Subject<T extends Outcome> {
  firstRate: number;
  /** The time that the search has, and how much of it has passed. */
  totalMs: number;
  elapsedMs(): number;
  /** Offers a load, and waits until its backlog is gone. Resolves to `undefined` if the time runs out first. */
  offer(load: Load): Promise<T | undefined>;
}

export interface Findings<T> {
  /** The fastest trial that was sustained. */
  limit: T | undefined;
  /** The slowest trial above that which was not. */
  failure: T | undefined;
  /** The slowest that fell well behind, or else `failure`. It shows best what sets the limit. */
  clearFailure: T | undefined;
  /** False if the time ran out before the limit was found to within a few percent. */
  isSettled: boolean;
  /** By rate, up to `failure`. */
  points: T[];
}

const rounded = (rate: number): number => Number(rate.toPrecision(3));
const throughputOf = ({ rate, throughput }: Outcome): number => Math.max(throughput, rate / MAX_FALL);

export async function search<T extends Outcome>(subject: Subject<T>): Promise<Findings<T>> {
  const { totalMs } = subject;
  const isBefore = (phase: keyof typeof ENDS): boolean => subject.elapsedMs() < ENDS[phase] * totalMs;
  const points = new Map<number, T>();
  let limit: T | undefined;
  let failure: T | undefined;
  let clearFailure: T | undefined;
  let isAdapting = false;

  async function attempt(phase: Phase, exactRate: number): Promise<T | undefined> {
    const rate = rounded(exactRate);
    const { length, maxBacklog } = PHASES[phase];
    const usualMs = Math.max(MIN_TRIAL_MS, length * totalMs);
    const stretch = phase === 'bisection' ? (1_000 * STRETCH.messages) / rate / usualMs : 1;
    const ms = usualMs * Math.min(STRETCH.times, Math.max(1, stretch));
    if (subject.elapsedMs() + ms > totalMs) return undefined;
    const maxBacklogMs = Math.max(MIN_TRIAL_MS, maxBacklog * totalMs);
    const trial = await subject.offer({ phase, rate, ms, maxBacklogMs });
    if (!trial || phase === 'ramp') return trial;
    if (trial.sustained) points.set(rate, trial);
    if (phase === 'curve') return trial;
    if (trial.sustained && rate > (limit?.rate ?? 0)) limit = trial;
    // A failure no longer counts once the engine has changed, or has sustained more.
    if (trial.adapted || (trial.sustained && rate >= (failure?.rate ?? 0)))
      failure = clearFailure = undefined;
    else if (!trial.sustained && rate > (limit?.rate ?? 0)) {
      failure = trial;
      if (PRECISION * trial.throughput < rate) clearFailure = trial;
    }
    return trial;
  }
  const isNarrow = (): boolean => !!limit && !!failure && failure.rate <= PRECISION * limit.rate;

  let trial = await attempt('ramp', subject.firstRate);
  while (trial?.sustained && isBefore('ramp')) trial = await attempt('ramp', RAMP_FACTOR * trial.rate);

  // The engine scales, moves and switches only under an overload that lasts, so it gets one until it has done so.
  do {
    if (trial)
      trial = await attempt('overload', OVERLOAD_FACTOR * (isAdapting ? trial.rate : throughputOf(trial)));
    isAdapting = !!trial?.adapted;
  } while (trial && !clearFailure && isBefore('overload'));

  let [step, next] = [FIRST_STEP, trial ? throughputOf(trial) / Math.sqrt(FIRST_STEP) : 0];
  while (trial && !isNarrow() && (isBefore('bisection') || !limit || !failure)) {
    const [low, high] = [limit?.rate ?? 0, failure?.rate ?? Infinity];
    const isInside = rounded(next) > low && rounded(next) < high;
    const rate = isInside
      ? next
      : low > 0 && failure
        ? Math.sqrt(low * high)
        : (low || high / step ** 2) * step;
    if (!(trial = await attempt('bisection', rate))) break;
    if (trial.adapted && !trial.sustained) continue;
    next = trial.sustained ? rate * step : Math.min(rate / step, throughputOf(trial));
    step **= 2;
  }

  for (const share of CURVE) if (limit) await attempt('curve', share * limit.rate);
  const curve = [...points.values(), ...(failure ? [failure] : [])].sort((a, b) => a.rate - b.rate);
  return {
    limit,
    failure,
    clearFailure: clearFailure ?? failure,
    isSettled: isNarrow() && !isAdapting,
    points: curve,
  };
}
