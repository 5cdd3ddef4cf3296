// What the simulated sensors have in common.
const DAY_MS = 86_400_000;

export type Random = () => number;

/** From -1 to 1, highest each day at `peakHour` (UTC). */
export function dailyCycle(now: number, peakHour: number): number {
  return Math.cos(2 * Math.PI * (now / DAY_MS - peakHour / 24));
}

/** Close to a standard normal, and never beyond ±3. */
export function noise(random: Random): number {
  return (random() + random() + random() - 1.5) * 2;
}

/** A slow random walk that keeps returning to 0, with a standard deviation of about 1. */
export function wander(random: Random): () => number {
  let level = noise(random);
  return () => (level = level * 0.995 + noise(random) * 0.1);
}

/** Says of each message whether it is lost. About one in a hundred is, in runs of up to five. */
export function outages(random: Random): () => boolean {
  let left = 0;
  return () => {
    if (left === 0 && random() < 0.003) left = 1 + Math.floor(random() * 5);
    if (left === 0) return false;
    left--;
    return true;
  };
}

export function clamp(value: number, min: number, max: number): number {
  return Math.min(max, Math.max(min, value));
}

/** Gives each sensor its turn. */
export function inTurn<T>(sensors: ((now: number) => T)[]): (now: number) => T | undefined {
  let turn = 0;
  return (now) => sensors[turn++ % sensors.length]?.(now);
}

export function checkFleet(simulator: string, rate: number, sensors: number): void {
  if (!(rate > 0 && rate < Infinity)) throw new RangeError(`${simulator}: rate must be a number above 0`);
  if (!Number.isInteger(sensors) || sensors < 1) {
    throw new RangeError(`${simulator}: sensors must be a whole number above 0`);
  }
}
