import { declarePart, emitEach, z, type OperatorContext, type OperatorSpec, type OptionsOf } from 'freshet';
import type { OperatorFunction } from 'rxjs';
import type { NumericReading } from '../reading.js';
import { slide } from '../statistics/numbers.js';
import { alertEvent, nextAlertId, noIncidents, openAlert } from './alert.js';
import type { Alert, Incident, IncidentHistory } from './alert.js';
import { checkMeasured, clockResetMs, latenessFilter, type Clocked, type Measured } from './lateness.js';
import { robustScore, type Score } from './robust-score.js';

/** An alert clears at this share of the limit, so that a value near the limit does not make it flap. */
const CLEARS_AT = 0.5;

export const declaration = declarePart({
  name: 'anomaly',
  summary:
    "Raises an alert when a value is far from its key's recent values, and clears it when one is near again.",
  options: z.strictObject({
    score: z
      .number()
      .positive()
      .default(6)
      .describe('The limit, in robust standard deviations from the median.'),
    history: z.int().min(5).max(10_000).default(120).describe('How many recent values are the baseline.'),
    warmUp: z
      .int()
      .min(5)
      .optional()
      .describe(
        'How many values are learnt first, and make a new level normal. Default: 30, or `history` if less.',
      ),
    resolution: z
      .number()
      .positive()
      .optional()
      .describe("The sensor's smallest step. Default: estimated from the values."),
    clockResetMs,
  }),
});

export type AnomalyAlert<T> = Alert<T> & Score;

interface State extends IncidentHistory, Clocked {
  baseline: number[];
  /** The values since the alert was raised stay out of the baseline until it clears. */
  raised?: { incident: Incident; values: number[]; last: Measured };
}

type Options = z.output<typeof declaration.options>;

export function anomaly<T extends Measured = NumericReading>(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, (o): OperatorSpec<T, AnomalyAlert<T>, State> => {
    if ((o.warmUp ?? 0) > o.history) throw new Error('"warmUp" must not be more than "history"');
    const alert = ({ raised }: State) => raised && openAlert(raised.incident, raised.last);
    return { state: { alert }, implementations: { median: (ctx) => watch(ctx, o) } };
  });
}

function watch<T extends Measured>(
  ctx: OperatorContext<State>,
  options: Options,
): OperatorFunction<T, AnomalyAlert<T>> {
  const { score: limit, history, warmUp = Math.min(30, history), resolution } = options;
  const counts = latenessFilter(ctx, options.clockResetMs);

  return emitEach((reading, emit) => {
    checkMeasured(reading);
    const { time, value } = reading;
    const state: State = ctx.state.get() ?? { ...noIncidents(), baseline: [] };
    ctx.state.set(state);
    if (!counts(state, reading)) return;
    const { baseline, raised } = state;
    if (!raised && baseline.length < warmUp) return slide(baseline, value, history);

    const scored = robustScore(value, baseline, resolution);
    if (!raised) {
      if (Math.abs(scored.score) <= limit) return slide(baseline, value, history);
      const incident: Incident = { alertId: nextAlertId(ctx, state, time), kind: 'anomaly', since: time };
      state.raised = { incident, values: [value], last: reading };
      return emit({ ...alertEvent(ctx, incident, 'raised', time, reading), ...scored });
    }

    raised.values.push(value);
    raised.last = reading;
    const isBack = Math.abs(scored.score) <= CLEARS_AT * limit;
    if (!isBack && raised.values.length < warmUp) return;
    // After a lasting shift, the old level would only hide the next anomaly.
    state.baseline = isBack ? [...baseline, ...raised.values].slice(-history) : raised.values;
    state.raised = undefined;
    emit({ ...alertEvent(ctx, raised.incident, 'cleared', time, reading), ...scored });
  });
}
