import { median, type Section } from '../support/report.js';
import { type Effort, inRounds } from './effort.js';
import { selfTimed } from './self-timed.js';

export async function series({ rounds, scale, broker, against }: Effort): Promise<Section> {
  const counts = [10_000, 100_000, 1_000_000].map((count) => count * scale);
  const sides = [
    ...(against ? [{ count: counts[0]!, checkout: against }] : []),
    ...counts.map((count) => ({ count, checkout: undefined })),
  ];
  const samples = await inRounds(rounds, sides, ({ count, checkout }) => {
    const sizes = {
      series: count,
      warmUp: Math.max(count, 200_000 * scale),
      measured: Math.max(1.5 * count, 1e6 * scale),
    };
    return selfTimed('series', ['--nodes', '1'], sizes, broker, checkout);
  });
  const figures = samples.map((timings, index) => ({
    count: sides[index]!.count,
    tupleUs: 1e6 / median(timings.map(({ rate }) => rate)),
    heapMb: median(timings.map(({ heapMb }) => heapMb)),
    stallMs: Math.max(...timings.map(({ stallMs }) => stallMs)),
  }));
  type Figures = (typeof figures)[number];
  const other = against ? figures.shift() : undefined;
  const [few, , many] = figures as [Figures, Figures, Figures];
  return {
    title: 'Many series',
    method:
      'Parse → Kalman in one process at full speed, with checkpoints. The series report in turn, so a checkpoint ' +
      'saves every reading since the last. The stall is the longest wait between results, whatever its cause.',
    header: ['series', 'µs a tuple', 'live heap MB', 'longest stall ms'],
    rows: [
      ...figures.map((row) => Object.values(row)),
      ...(other ? [[`${other.count}, other checkout`, other.tupleUs, other.heapMb, other.stallMs]] : []),
    ],
    targets: [
      {
        what: `series: time a tuple, ${many.count} ÷ ${few.count}`,
        figure: many.tupleUs / few.tupleUs,
        bound: 'at most',
        limit: 3,
      },
      ...(other
        ? [
            {
              what: `series: throughput at ${few.count}, this ÷ other`,
              figure: other.tupleUs / few.tupleUs,
              bound: 'at least' as const,
              limit: 0.9,
            },
          ]
        : []),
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
