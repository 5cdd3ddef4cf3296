export interface Effort {
  /** How often each side is measured. */
  rounds: number;
  /** The share of its full length that each phase takes. */
  scale: number;
  /** Mosquitto's settings. */
  broker: string[];
  /** Another built checkout, to measure beside this one. */
  against?: string;
}

/** Measures every side once a round, so that a drift of the machine affects them all alike. */
export async function inRounds<Side, T>(
  rounds: number,
  sides: readonly Side[],
  measure: (side: Side) => Promise<T> | T,
): Promise<T[][]> {
  const samples = sides.map((): T[] => []);
  for (let round = 0; round < rounds; round++) {
    for (const [index, side] of sides.entries()) samples[index]!.push(await measure(side));
  }
  return samples;
}
