import { median, type Section } from '../support/report.js';
import { type Effort, inRounds } from './effort.js';
import { selfTimed } from './self-timed.js';

const SIDES = [
  { name: '`kalman`', period: 0 },
  { name: '`joinLatest`, one right tuple a key', period: Infinity },
  { name: '`joinLatest`, a right tuple for each left', period: 1 },
];

export async function join({ rounds, scale, broker }: Effort): Promise<Section> {
  const series = 100_000 * scale;
  const samples = await inRounds(rounds, SIDES, ({ period }) =>
    selfTimed('join', ['--nodes', '1'], { series, period, warmUp: series, measured: 10 * series }, broker),
  );
  const rates = samples.map((timings, index) => {
    const { period } = SIDES[index]!;
    return median(timings.map(({ rate }) => rate)) * (period > 0 ? 1 + 1 / period : 1);
  });
  return {
    title: 'Joins',
    method:
      `One step over ${series} keys, in one process at full speed, with checkpoints and without parsing. The keys ` +
      'report in turn, and every result is checked. Tuples of both sides count. Where both flow, each left tuple ' +
      'waits in state for the next right one.',
    header: ['', 'input tuples/s'],
    rows: SIDES.map(({ name }, index) => [name, rates[index]!]),
    targets: SIDES.slice(1).map(({ name }, index) => ({
      what: `join: ${name} ÷ \`kalman\``,
      figure: rates[index + 1]! / rates[0]!,
      bound: 'at least',
      limit: 0.5,
    })),
    samples,
  };
}
