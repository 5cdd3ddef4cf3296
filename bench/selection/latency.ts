import { type Estimate, meanOf } from '../support/chart.js';
import type { Frame } from './trial.js';

export interface Uplink {
  mbps: number;
  links: number;
}

/** With one repetition, its frames are split into this many batches, whose means give the interval. */
const BATCHES = 5;
/** Student's t for a two-sided 90% interval, by degrees of freedom from 1. */
const T_90 = [6.314, 2.92, 2.353, 2.132, 2.015, 1.943, 1.895, 1.86, 1.833];

export const transferMs = (bytes: number, { mbps }: Uplink): number => (bytes * 8) / (mbps * 1_000);

/** The latencies of the last phase's frames, in order of arrival. With an uplink, each takes the first free link. */
export function latenciesOf(frames: readonly Frame[], uplink: Uplink | undefined): number[] {
  const freeAt = Array<number>(uplink?.links ?? 0).fill(-Infinity);
  const delivered = frames.map((frame) => {
    if (!uplink) return { ...frame, at: frame.sealedAt };
    freeAt.sort((a, b) => a - b);
    freeAt[0] = Math.max(freeAt[0]!, frame.sealedAt) + transferMs(frame.bytes, uplink);
    return { ...frame, at: freeAt[0] };
  });
  delivered.sort((a, b) => a.dueAt - b.dueAt);
  return delivered
    .filter(({ phase }) => phase === delivered.at(-1)!.phase)
    .map(({ at, dueAt }) => at - dueAt);
}

function batchesOf(values: number[]): number[][] {
  const count = Math.min(BATCHES, values.length);
  const edge = (batch: number): number => Math.round((batch * values.length) / count);
  return Array.from({ length: count }, (_, batch) => values.slice(edge(batch), edge(batch + 1)));
}

/** The mean, with its 90% confidence interval. */
export function summarise(repetitions: number[][]): Required<Estimate> {
  const groups = repetitions.length > 1 ? repetitions : batchesOf(repetitions[0]!);
  const { error } = meanOf(groups.map((group) => meanOf(group).y));
  return { y: meanOf(repetitions.flat()).y, error: error * (T_90[groups.length - 2] ?? T_90.at(-1)!) };
}
