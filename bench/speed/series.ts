import { median, type Section } from '../support/report.js';
import { type Effort, inRounds } from './effort.js';
import { selfTimed } from './self-timed.js';

export async function series({ rounds, scale, broker }: Effort): Promise<Section> {
  const counts = [10_000, 100_000, 1_000_000].map((count) => count * scale);
  const samples = await inRounds(Math.min(2, rounds), counts, (count) => {
    const sizes = {
      series: count,
      warmUp: Math.max(count, 200_000 * scale),
      measured: Math.max(1.5 * count, 1e6 * scale),
    };
    return selfTimed('series', ['--nodes', '1'], sizes, broker);
  });
  const figures = samples.map((timings, index) => ({
    count: counts[index]!,
    tupleUs: 1e6 / median(timings.map(({ rate }) => rate)),
    heapMb: median(timings.map(({ heapMb }) => heapMb)),
    stallMs: Math.max(...timings.map(({ stallMs }) => stallMs)),
  }));
  type Figures = (typeof figures)[number];
  const [few, some, many] = figures as [Figures, Figures, Figures];
  const growth = (from: Figures, to: Figures): number => (to.heapMb - from.heapMb) / (to.count - from.count);
  return {
    title: 'Many series',
    method:
      'Parse → Kalman in one process at full speed, with checkpoints. The series report in turn, so a checkpoint ' +
      'saves every reading since the last. The stall is the longest wait between results, whatever its cause.',
    header: ['series', 'µs a tuple', 'live heap MB', 'longest stall ms'],
    rows: figures.map((row) => Object.values(row)),
    targets: [
      {
        what: `series: time a tuple, ${many.count} ÷ ${few.count}`,
        figure: many.tupleUs / few.tupleUs,
        bound: 'at most',
        limit: 3,
      },
      {
        what: `series: memory for one more, above ÷ below ${some.count}`,
        figure: growth(some, many) / growth(few, some),
        bound: 'at most',
        limit: 1.25,
      },
      {
        what: `series: longest stall ms at ${many.count}`,
        figure: many.stallMs,
        bound: 'at most',
        limit: 100,
      },
    ],
    samples,
  };
}
