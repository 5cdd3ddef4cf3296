import { createHash } from 'node:crypto';
import type { OpenAlert, OperatorContext } from 'freshet';
import type { Reading } from '../reading.js';

/** An alert is raised once and cleared at most once. */
export interface Alert<T> {
  /** Names this event. A receiver that has seen it can ignore the repeat. */
  id: string;
  /** Names the incident: "raised" and "cleared" share it. */
  alertId: string;
  kind: 'threshold' | 'silence' | 'anomaly';
  /** The step that raised it, which tells two rules for one key apart. */
  step: string;
  state: 'raised' | 'cleared';
  key: string;
  /** When the trouble began. */
  since: number;
  time: number;
  /** The last reading before it was raised, or the one that cleared it. */
  reading: T;
}

export type Incident = Pick<Alert<unknown>, 'alertId' | 'kind' | 'since'>;

/** What a key remembers so that its incidents' ids differ. */
export interface IncidentHistory {
  newest: number;
  /** How many incidents had a time no later than an earlier incident's, as when a clock is stuck or restarts from 1970. */
  repeats: number;
}

export function noIncidents(): IncidentHistory {
  return { newest: -Infinity, repeats: 0 };
}

/** The id comes from a reading's own time and not its arrival, so feeding the same file again gives the same id. */
export function nextAlertId(ctx: OperatorContext, history: IncidentHistory, readingTime: number): string {
  const repeat = readingTime > history.newest ? 0 : ++history.repeats;
  history.newest = Math.max(history.newest, readingTime);
  const identity = [ctx.topology, ctx.step, ctx.onEach ? ctx.node : '', ctx.key, readingTime, repeat];
  return createHash('sha256').update(JSON.stringify(identity)).digest('hex').slice(0, 24);
}

export function alertEvent<T>(
  ctx: OperatorContext,
  { alertId, kind, since }: Incident,
  state: Alert<T>['state'],
  time: number,
  reading: T,
): Alert<T> {
  const key = ctx.key === '\0' ? '' : ctx.key;
  return { id: `${alertId}-${state}`, alertId, kind, step: ctx.step, state, key, since, time, reading };
}

const MAX_SHOWN_LENGTH = 200;

/** Of a reading that may be of any type and size, it takes only what names and measures the trouble. */
export function openAlert({ kind, since }: Incident, reading: object): OpenAlert {
  const { name, value, unit, fields } = reading as Partial<Reading>;
  const shown = typeof value === 'string' ? value.slice(0, MAX_SHOWN_LENGTH) : value;
  return {
    kind,
    since,
    reading: { name, value: typeof shown === 'object' ? undefined : shown, unit, fields },
  };
}

export function checkTime(reading: { time: number }): void {
  if (!Number.isFinite(reading?.time)) throw new Error('"time" is not a date in milliseconds');
}

/** A parser dates each further reading of a series in one message a microsecond later. */
const MAX_SPREAD_MS = 100;

export function isTimedByArrival(time: number, { now, arrival }: OperatorContext): boolean {
  if (time === now || time === arrival) return true;
  return !Number.isInteger(time) && time > arrival && time < arrival + MAX_SPREAD_MS;
}
