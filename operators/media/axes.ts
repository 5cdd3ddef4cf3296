// Where a chart's ticks go, and what they say.
import { ticks } from 'd3-array';
import { utcTicks } from 'd3-time';

export interface Axis {
  /** Where a value lies: 0 at the axis's start and 1 at its end. */
  share(value: number): number;
  ticks: { value: number; label: string }[];
}

const TICKS = 6;
const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

function axis(from: number, to: number, values: number[], label: (value: number) => string): Axis {
  // In halves, since the span of two finite numbers can overflow.
  return {
    ticks: values.map((value) => ({ value, label: label(value) })),
    share: (value) => (value / 2 - from / 2) / (to / 2 - from / 2),
  };
}

export function valueAxis(min: number, max: number): Axis {
  const size = Math.max(Math.abs(min), Math.abs(max));
  const isFlat = max - min <= Math.max(size * 1e-9, 1e-300);
  const margin = isFlat ? (size > 1e-290 ? size / 10 : 1) : max / 20 - min / 20;
  const from = Math.max(min - margin, -Number.MAX_VALUE);
  const to = Math.min(max + margin, Number.MAX_VALUE);
  return axis(from, to, ticks(from, to, TICKS).filter(Number.isFinite), (value) => {
    const rounded = Number(value.toPrecision(12));
    return Math.abs(rounded) >= 1e9 ? rounded.toExponential() : String(rounded);
  });
}

export function timeAxis(min: number, max: number): Axis {
  const margin = max - min < TICKS ? SECOND : 0;
  const [from, to] = [min - margin, max + margin];
  const times = utcTicks(new Date(from), new Date(to), TICKS).map(Number);
  const step = times.length > 1 ? times[1]! - times[0]! : to - from;
  return axis(from, to, times, (time) => {
    const text = utcText(time);
    if (step >= DAY) return text.slice(0, 10);
    if (step >= 6 * HOUR) return text.slice(5, 16);
    return text.slice(11, step >= MINUTE ? 16 : step >= SECOND ? 19 : 23);
  });
}

/** Such as `2026-01-31 23:59:59.250`. */
export function utcText(time: number): string {
  return new Date(time).toISOString().replace('T', ' ').slice(0, -1);
}
