import { declarePart, emitEach, z, type OperatorContext, type OperatorSpec, type OptionsOf } from 'freshet';
import { merge, type OperatorFunction } from 'rxjs';
import type { NumericReading } from '../reading.js';
import { alertEvent, nextAlertId, noIncidents, openAlert } from './alert.js';
import type { Alert, Incident, IncidentHistory } from './alert.js';
import { checkMeasured, clockResetMs, latenessFilter, type Clocked, type Measured } from './lateness.js';

/** A timestamp further than this beyond the hold time comes from a wrong clock, and does not end the hold. */
const MAX_LEAP_MS = 86_400_000;
/** After a start, the readings that the broker kept have this long to end a hold before its timer does. */
const BACKLOG_MS = 10_000;

export const declaration = declarePart({
  name: 'threshold',
  summary: "Raises an alert when a key's value stays past a limit, and clears it when the value is back.",
  options: z.strictObject({
    above: z.number().optional().describe('Values over this are in breach.'),
    below: z.number().optional().describe('Values under this are in breach.'),
    holdMs: z.int().min(0).default(0).describe('How long a breach must last, with no good reading.'),
    hysteresis: z.number().min(0).default(0).describe('How far inside the limit a value must be to clear.'),
    clockResetMs,
  }),
});

interface Breach<T> {
  since: number;
  last: T;
  /** When the hold time ends, in arrival time. */
  dueAt: number;
  raised?: Incident;
}

interface State<T> extends IncidentHistory, Clocked {
  breach?: Breach<T>;
}

type Options = z.output<typeof declaration.options>;

export function threshold<T extends Measured = NumericReading>(options: OptionsOf<typeof declaration>) {
  return declaration.operator(options, (o): OperatorSpec<T, Alert<T>, State<T>> => {
    if (o.above === undefined && o.below === undefined) throw new Error('give "above", "below" or both');
    if ((o.below ?? -Infinity) + o.hysteresis > (o.above ?? Infinity) - o.hysteresis) {
      throw new Error('no value could clear the alert: "below" and "above" leave no room for the hysteresis');
    }
    const alert = ({ breach }: State<T>) => breach?.raised && openAlert(breach.raised, breach.last);
    return { state: { timers: true, alert }, implementations: { timer: (ctx) => watch(ctx, o) } };
  });
}

function watch<T extends Measured>(
  ctx: OperatorContext<State<T>>,
  { above = Infinity, below = -Infinity, holdMs, hysteresis, clockResetMs: resetMs }: Options,
): OperatorFunction<T, Alert<T>> {
  type Emit = (alert: Alert<T>) => void;
  const counts = latenessFilter(ctx, resetMs);
  const isInside = (value: number, margin: number): boolean =>
    value <= above - margin && value >= below + margin;

  function raise(state: State<T>, breach: Breach<T>, emit: Emit): void {
    const { since, last } = breach;
    breach.raised = { alertId: nextAlertId(ctx, state, since), kind: 'threshold', since };
    ctx.state.wakeAt(undefined);
    emit(alertEvent(ctx, breach.raised, 'raised', since + holdMs, last));
  }

  function onReading(reading: T, emit: Emit): void {
    checkMeasured(reading);
    const { time, value } = reading;
    const state: State<T> = ctx.state.get() ?? noIncidents();
    ctx.state.set(state);
    if (!counts(state, reading)) return;
    if (!state.breach && isInside(value, 0)) return;
    const breach = (state.breach ??= { since: time, last: reading, dueAt: Infinity });

    const heldMs = time - breach.since > holdMs + MAX_LEAP_MS ? 0 : time - breach.since;
    // A reading within the limits can still show that the hold time has passed, as in a fast replay where no timer fired.
    if (!breach.raised && heldMs >= holdMs) raise(state, breach, emit);

    if (isInside(value, breach.raised ? hysteresis : 0)) {
      state.breach = undefined;
      ctx.state.wakeAt(undefined);
      if (breach.raised) emit(alertEvent(ctx, breach.raised, 'cleared', time, reading));
    } else {
      breach.last = reading;
      if (breach.raised) return;
      breach.dueAt = Math.min(breach.dueAt, ctx.now + Math.ceil(holdMs - heldMs));
      ctx.state.wakeAt(breach.dueAt);
    }
  }

  function onWake(time: number, emit: Emit): void {
    const earliest = ctx.listeningSince + Math.min(holdMs, BACKLOG_MS);
    if (time < earliest) return ctx.state.wakeAt(earliest);
    const state = ctx.state.get();
    if (state?.breach) raise(state, state.breach, emit);
  }

  return (source) => merge(emitEach(onWake)(ctx.wakes), emitEach(onReading)(source));
}
