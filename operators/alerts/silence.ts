import { declarePart, emitEach, z, type OperatorContext, type OperatorSpec, type OptionsOf } from 'freshet';
import { merge, type OperatorFunction } from 'rxjs';
import { endOfGrace } from '../devices.js';
import type { Reading } from '../reading.js';
import { alertEvent, checkTime, nextAlertId, noIncidents } from './alert.js';
import type { Alert, Incident, IncidentHistory } from './alert.js';

export const declaration = declarePart({
  name: 'silence',
  summary: 'Raises an alert when a key that has been heard goes quiet, and clears it at its next tuple.',
  options: z.strictObject({
    afterMs: z.int().min(1).describe('How long a key may be quiet, in arrival time.'),
  }),
});

interface State<T> extends IncidentHistory {
  last: T;
  heardAt: number;
  raised?: Incident;
}

export function silence<T extends { time: number } = Reading>(options: OptionsOf<typeof declaration>) {
  return declaration.operator(options, ({ afterMs }): OperatorSpec<T, Alert<T>, State<T>> => ({
    state: { timers: true },
    implementations: { timer: (ctx) => watch(ctx, afterMs) },
  }));
}

function watch<T extends { time: number }>(
  ctx: OperatorContext<State<T>>,
  afterMs: number,
): OperatorFunction<T, Alert<T>> {
  type Emit = (alert: Alert<T>) => void;

  function onReading(reading: T, emit: Emit): void {
    checkTime(reading);
    const before = ctx.state.get();
    const { newest, repeats } = before ?? noIncidents();
    ctx.state.set({ newest, repeats, last: reading, heardAt: ctx.now });
    ctx.state.wakeAt(ctx.now + afterMs);
    if (before?.raised) emit(alertEvent(ctx, before.raised, 'cleared', ctx.now, reading));
  }

  function onWake(time: number, emit: Emit): void {
    const state = ctx.state.get();
    if (!state) return;
    const { listeningSince } = ctx;
    const fellDueInStop = time < listeningSince;
    const earliest = fellDueInStop ? listeningSince + afterMs : endOfGrace(listeningSince, afterMs);
    if (time < earliest) return ctx.state.wakeAt(earliest);
    state.raised = {
      alertId: nextAlertId(ctx, state, state.last.time),
      kind: 'silence',
      since: state.heardAt,
    };
    emit(alertEvent(ctx, state.raised, 'raised', time, state.last));
  }

  return (source) => merge(emitEach(onWake)(ctx.wakes), emitEach(onReading)(source));
}
