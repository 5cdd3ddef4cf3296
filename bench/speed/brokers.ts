import type { Section } from '../support/report.js';
import { freshetSubject } from '../support/subject.js';
import { type Effort, inRounds } from './effort.js';
import { type Figures, HEADER, measure, summary } from './smooth.js';

const SETUPS = [
  { name: 'Mosquitto, 1 process', embedded: false, args: ['--nodes', '1'] },
  { name: 'Mosquitto, 3 nodes', embedded: false, args: [] },
  { name: 'embedded, 1 process', embedded: true, args: ['--nodes', '1'] },
  { name: 'embedded, 3 nodes', embedded: true, args: [] },
];
const COMPARED = ['p50', 'p99', 'rate', 'cpuUsEach', 'memoryMb'] as const;

export async function brokers({ rounds, scale, broker, against }: Effort): Promise<Section> {
  const checkouts = against ? [undefined, against] : [undefined];
  const sides = SETUPS.flatMap((setup) => checkouts.map((checkout) => ({ ...setup, checkout })));
  const samples = await inRounds(rounds, sides, ({ args, embedded, checkout }) =>
    measure(freshetSubject('smooth', args, { embedded, checkout }), scale, embedded ? 'embedded' : broker),
  );
  const figures = samples.map(summary);
  const rows = sides.flatMap(({ name, checkout }, index) => {
    const side = figures[index]!;
    if (!checkout) return [[name, ...Object.values(side)]];
    const ours: Figures = figures[index - 1]!;
    return [
      [`${name}, other checkout`, ...Object.values(side)],
      [`${name}, this ÷ other`, ...COMPARED.map((figure) => ours[figure] / side[figure]), ''],
    ];
  });
  return {
    title: 'Smoothing, on each broker',
    method:
      `The job and the phases of \`smooth\`, with medians of ${rounds} fresh starts. ` +
      "CPU and memory include the embedded broker's, and not Mosquitto's.",
    header: HEADER,
    rows,
    samples,
  };
}
