import type { Aggregate, Reading, StateDurations, Windowed } from 'freshet/operators';

interface Parts {
  good: number;
  scrap: number;
}

// #region oee
export const plan = {
  timezone: 'Europe/Berlin',
  shifts: [
    { name: 'early', start: '06:00', end: '14:00' },
    { name: 'late', start: '14:00', end: '21:30' },
    { name: 'night', start: '22:00', end: '06:00', days: ['mon', 'tue', 'wed', 'thu', 'fri'] },
  ],
} as const;

/** The least time in which a machine can make one part. */
export const IDEAL_CYCLE_MS = 30_000;

export const parts: Aggregate<Reading, Parts, Parts> = {
  create: () => ({ good: 0, scrap: 0 }),
  add: (sum, { name, value }) =>
    name === 'good' || name === 'scrap' ? { ...sum, [name]: sum[name] + Number(value) } : sum,
  result: (sum) => sum,
};

const ratio = (part: number, whole: number) => (whole > 0 ? part / whole : null);

export function oee({
  key,
  shift,
  start,
  revision,
  durations,
  good,
  scrap,
}: Windowed<Reading, StateDurations & Parts>) {
  const { running = 0 } = durations;
  const planned = Object.entries(durations).reduce(
    (sum, [state, ms = 0]) => sum + (state === 'break' ? 0 : ms),
    0,
  );
  return {
    machine: key,
    shift,
    start,
    revision,
    availability: ratio(running, planned),
    performance: ratio((good + scrap) * IDEAL_CYCLE_MS, running),
    quality: ratio(good, good + scrap),
    oee: ratio(good * IDEAL_CYCLE_MS, planned),
  };
}
// #endregion
