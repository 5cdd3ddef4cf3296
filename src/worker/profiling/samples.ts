import { Tuple } from '../../runtime/tuple.js';
import type { SourceStep } from '../../api/graph.js';
import { NO_KEY } from '../../api/keys.js';
import type { Simulator } from '../../api/parts.js';
import type { Effort, Sample } from './findings.js';

export const MAX_SAMPLE_BYTES = 64 * 2 ** 20;

const SEED = 1;
/** The gap between samples that have no time of their own. */
const DEFAULT_GAP_MS = 10;

/** A simulator's messages, timed by its rate, but made without waiting. */
export async function simulateSamples(simulator: Simulator, effort: Effort): Promise<Sample[]> {
  const next = simulator.start(SEED);
  const [samples, start, deadline] = [[] as Sample[], Date.now(), performance.now() + effort.samplingMs];
  for (let turn = 0, bytes = 0; turn < effort.samples && bytes < MAX_SAMPLE_BYTES; turn++) {
    const time = start + (turn * 1_000) / simulator.rate;
    const message = await next(time);
    if (!message) continue;
    samples.push({ ...message, time });
    bytes += message.payload.length;
    if (performance.now() > deadline) break;
  }
  return samples;
}

/** The tuples that a source would log, given these messages. */
export function loggedBy({ name, source }: SourceStep, samples: readonly Sample[]): Tuple[] {
  const start = Date.now();
  return samples.flatMap(({ topic, payload, time }, position) => {
    const value = source.fromMessage?.({ topic, payload });
    const at = time ?? start + position * DEFAULT_GAP_MS;
    return value === undefined ? [] : new Tuple(value, NO_KEY, { log: name, position, at }, 0);
  });
}
