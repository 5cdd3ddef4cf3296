import type { Estimate } from '../../src/tools/chart.js';
import { meanOf } from '../support/table.js';
import type { Frame } from './trial.js';

/** With one repetition, its frames are split into this many batches, whose means give the interval. */
const BATCHES = 5;
/** Student's t for a two-sided 90% interval, by degrees of freedom from 1. */
const T_90 = [6.314, 2.92, 2.353, 2.132, 2.015, 1.943, 1.895, 1.86, 1.833];

/** The latencies of the last phase's frames in the order taken, up to the time that `end` names. */
export function latenciesOf(frames: readonly Frame[], end: 'sealedAt' | 'deliveredAt'): number[] {
  const taken = frames.toSorted((a, b) => a.dueAt - b.dueAt);
  return taken.filter(({ phase }) => phase === taken.at(-1)!.phase).map((frame) => frame[end] - frame.dueAt);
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
