// Where a chart's ticks go, and what they say.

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
const CLOCK_STEPS = [
  ...[1, 2, 5, 10, 15, 30].flatMap((count) => [count * SECOND, count * MINUTE]),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
].sort((a, b) => a - b);

/** The least of 1, 2 or 5 times a power of ten that is at least `rough`. */
function roundStep(rough: number): number {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
}

function axis(from: number, to: number, step: number, label: (value: number) => string): Axis {
  const ticks: Axis['ticks'] = [];
  for (let n = Math.ceil(from / step); n * step <= to; n++)
    ticks.push({ value: n * step, label: label(n * step) });
  // In halves, since the span of two finite numbers can overflow.
  return { ticks, share: (value) => (value / 2 - from / 2) / (to / 2 - from / 2) };
}

export function valueAxis(min: number, max: number): Axis {
  const size = Math.max(Math.abs(min), Math.abs(max));
  const isFlat = max - min <= Math.max(size * 1e-9, 1e-300);
  const margin = isFlat ? (size > 1e-290 ? size / 10 : 1) : max / 20 - min / 20;
  const from = Math.max(min - margin, -Number.MAX_VALUE);
  const to = Math.min(max + margin, Number.MAX_VALUE);
  const step = roundStep(to / (TICKS + 2) - from / (TICKS + 2));
  return axis(from, to, step, (value) => {
    const rounded = Number(value.toPrecision(12));
    return Math.abs(rounded) >= 1e9 ? rounded.toExponential() : String(rounded);
  });
}

export function timeAxis(min: number, max: number): Axis {
  const margin = max - min < TICKS ? SECOND : 0;
  const rough = (max - min + 2 * margin) / TICKS;
  const step =
    rough <= SECOND
      ? roundStep(rough)
      : (CLOCK_STEPS.find((ms) => ms >= rough) ?? DAY * roundStep(rough / DAY));
  return axis(min - margin, max + margin, step, (time) => {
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
