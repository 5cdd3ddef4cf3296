import { declarePart, emitEach, z, type OperatorContext, type OperatorSpec, type OptionsOf } from 'freshet';
import { merge, type OperatorFunction } from 'rxjs';
import { DeviceRecords } from '../devices.js';
import type { NumericReading } from '../reading.js';
import { alertEvent, checkTime, isTimedByArrival, nextAlertId, noIncidents } from './alert.js';
import type { Alert, Incident, IncidentHistory } from './alert.js';
import { admit, type Clock } from './lateness.js';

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
    clockResetMs: z
      .int()
      .min(0)
      .default(60_000)
      .describe(
        'A device that sends only late readings for this much arrival time has had its clock set back. With 0, none is late.',
      ),
  }),
});

interface Measured {
  time: number;
  value: number;
  /** The device whose clock gave the time. */
  sensor?: string;
}

interface Breach<T> {
  since: number;
  last: T;
  /** When the hold time ends, in arrival time. */
  dueAt: number;
  raised?: Incident;
}

interface State<T> extends IncidentHistory {
  breach?: Breach<T>;
  /** Devices that share a key need not agree on the time. */
  clocks?: Map<string, Clock>;
}

type Options = z.output<typeof declaration.options>;

export function threshold<T extends Measured = NumericReading>(options: OptionsOf<typeof declaration>) {
  return declaration.operator(options, (o): OperatorSpec<T, Alert<T>, State<T>> => {
    if (o.above === undefined && o.below === undefined) throw new Error('give "above", "below" or both');
    if ((o.below ?? -Infinity) + o.hysteresis > (o.above ?? Infinity) - o.hysteresis) {
      throw new Error('no value could clear the alert: "below" and "above" leave no room for the hysteresis');
    }
    return { state: { timers: true }, implementations: { timer: (ctx) => watch(ctx, o) } };
  });
}

function watch<T extends Measured>(
  ctx: OperatorContext<State<T>>,
  { above = Infinity, below = -Infinity, holdMs, hysteresis, clockResetMs }: Options,
): OperatorFunction<T, Alert<T>> {
  type Emit = (alert: Alert<T>) => void;
  const devices = new DeviceRecords(ctx.state.map<Clock>('clocks'));
  const isInside = (value: number, margin: number): boolean =>
    value <= above - margin && value >= below + margin;

  function raise(state: State<T>, breach: Breach<T>, emit: Emit): void {
    const { since, last } = breach;
    breach.raised = { alertId: nextAlertId(ctx, state, since), kind: 'threshold', since };
    ctx.state.wakeAt(undefined);
    emit(alertEvent(ctx, breach.raised, 'raised', since + holdMs, last));
  }

  /** Moves the device's clock, or says why the reading does not count. */
  function judge(state: State<T>, reading: T): 'late' | 'repeat' | undefined {
    const { time, sensor = '' } = reading;
    const { now } = ctx;
    const clocks = (state.clocks ??= new Map<string, Clock>());
    // A reading that was dated by its arrival says nothing of its device's own clock.
    const byArrival = isTimedByArrival(time, ctx);
    const name = byArrival ? `${sensor}\0arrival` : sensor;
    const before = devices.get(clocks, name);
    // Replayed dead letters must not move the clock: a long run of them would look like a clock that was set back.
    if (clockResetMs > 0 && ctx.isOverdue && before && now < before.heardAt) return 'late';
    const clock = byArrival ? { newest: time, heardAt: now } : admit(before, reading, now, clockResetMs);
    if (typeof clock === 'string') return clock;
    devices.set(clocks, name, clock);
    return undefined;
  }

  function onReading(reading: T, emit: Emit): void {
    checkTime(reading);
    const { time, value } = reading;
    if (!Number.isFinite(value)) throw new Error('"value" is not a finite number');
    const state: State<T> = ctx.state.get() ?? noIncidents();
    ctx.state.set(state);
    const verdict = judge(state, reading);
    if (verdict === 'repeat') return ctx.drop('repeat');
    if (verdict === 'late') return ctx.reject('late: its device has sent a newer reading; see clockResetMs');
    if (!state.breach && isInside(value, 0)) return;
    const breach = (state.breach ??= { since: time, last: reading, dueAt: Infinity });

    const heldMs = time - breach.since > holdMs + MAX_LEAP_MS ? 0 : time - breach.since;
    // A reading within the limits can still show that the hold time has passed, as in a fast replay where no timer fired.
    if (!breach.raised && heldMs >= holdMs) raise(state, breach, emit);

    if (isInside(value, breach.raised ? hysteresis : 0)) {
      state.breach = undefined;
      ctx.state.wakeAt(undefined);
      if (breach.raised) emit(alertEvent(ctx, breach.raised, 'cleared', time, reading));
    } else if (!breach.raised) {
      breach.last = reading;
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
