import { declarePart, emitEach, z, type OperatorContext, type OperatorSpec, type OptionsOf } from 'freshet';
import { merge, type OperatorFunction } from 'rxjs';
import { addToReport, DeviceRecords, endOfGrace, type Report, type Stamped } from '../devices.js';
import type { Reading } from '../reading.js';
import { alertEvent, checkTime, isTimedByArrival, nextAlertId, noIncidents, openAlert } from './alert.js';
import type { Alert, Incident, IncidentHistory } from './alert.js';

export const declaration = declarePart({
  name: 'silence',
  summary:
    'Raises an alert when a key that has been heard goes quiet, and clears it at its next new reading.',
  options: z.strictObject({
    afterMs: z.int().min(1).describe('How long a key may be quiet, in arrival time.'),
  }),
});

/** Old readings that arrive closer together than this are one batch, and no evidence that a clock was set back. */
const DELIVERY_MS = 1_000;

/** A device's newest report. */
interface Newest extends Report {
  /** The latest reading since then that was older, and when it arrived. */
  older?: { time: number; at: number };
}

interface State<T> extends IncidentHistory {
  last: T;
  heardAt: number;
  raised?: Incident;
  devices?: Map<string, Newest>;
}

export function silence<T extends { time: number } = Reading>(options: OptionsOf<typeof declaration>) {
  return declaration.operator(options, ({ afterMs }): OperatorSpec<T, Alert<T>, State<T>> => ({
    state: { timers: true, alert: ({ raised, last }) => raised && openAlert(raised, last) },
    implementations: { timer: (ctx) => watch(ctx, afterMs) },
  }));
}

function watch<T extends { time: number }>(
  ctx: OperatorContext<State<T>>,
  afterMs: number,
): OperatorFunction<T, Alert<T>> {
  type Emit = (alert: Alert<T>) => void;
  const devices = new DeviceRecords(ctx.state.map<Newest>('devices'));

  /** Notes the reading, and says whether it shows that its device is alive. */
  function isSignOfLife(inline: Map<string, Newest>, reading: Stamped): boolean {
    const { time, sensor = '' } = reading;
    const { now } = ctx;
    const newest = devices.get(inline, sensor);
    if (time === newest?.time)
      return addToReport(newest, reading) !== 'repeat' || isTimedByArrival(time, ctx);
    if (newest && time < newest.time && time <= now - afterMs) {
      const { older } = newest;
      newest.older = { time, at: now };
      const wasSetBack = older && time > older.time && now - older.at >= Math.min(DELIVERY_MS, afterMs / 10);
      if (!wasSetBack) return false;
    }
    devices.set(inline, sensor, { time, readings: [reading] });
    return true;
  }

  /** State from the first release has only the key's last reading. */
  function devicesOf({ devices, last }: State<Stamped>): Map<string, Newest> {
    return devices ?? new Map([[last.sensor ?? '', { time: last.time, readings: [last] }]]);
  }

  function onReading(reading: T, emit: Emit): void {
    checkTime(reading);
    const before = ctx.state.get();
    // A replayed dead letter would set the timer for a time that has passed.
    if (ctx.isOverdue && before && ctx.now < before.heardAt) return ctx.drop('stale');
    const inline = before ? (before.devices = devicesOf(before)) : new Map<string, Newest>();
    if (!isSignOfLife(inline, reading)) return ctx.drop('stale');
    const { newest, repeats } = before ?? noIncidents();
    ctx.state.set({ newest, repeats, last: reading, heardAt: ctx.now, devices: inline });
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
