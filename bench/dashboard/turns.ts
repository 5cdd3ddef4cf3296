/** Measures without something and with it, in the order ABBA, so that a steady drift cancels out. */
export async function inTurns<T>(
  pairs: number,
  measure: (isOn: boolean) => Promise<T>,
): Promise<Record<'off' | 'on', T[]>> {
  const samples = { off: [] as T[], on: [] as T[] };
  for (let pair = 0; pair < pairs; pair++) {
    for (const side of pair % 2 ? (['on', 'off'] as const) : (['off', 'on'] as const))
      samples[side].push(await measure(side === 'on'));
  }
  return samples;
}
