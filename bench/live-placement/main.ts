// `npm run bench -- live-placement`: whether live plans are predicted well, match the best static ones, and follow changes.
import { Command, Option } from 'commander';
import { numberIn } from '../../src/cli/flags.js';
import { withCleanup } from '../../test/support/cleanup.js';
import { Report, type Section } from '../support/report.js';
import { afterChanges } from './changes.js';
import { comparePlacements } from './placements.js';
import { agreement, predictions } from './real.js';
import { inChangingConditions, inSteadyConditions } from './rivals.js';

const PARTS: Record<string, () => Promise<Section>> = {
  steady: () => inSteadyConditions(flags.firstSeed),
  changing: inChangingConditions,
  agreement,
  waiting: () => predictions('wait'),
  computing: () => predictions('compute'),
  stats: () => comparePlacements(flags.seconds),
  moves: afterChanges,
};

const flags = new Command('live-placement')
  .addOption(new Option('--only <parts...>', 'the parts to run').choices(Object.keys(PARTS)))
  .option('--first-seed <n>', 'the first of the 20 steady scenarios', numberIn(1), 1_001)
  .option('--seconds <n>', 'how long each run of stats is measured', numberIn(1), 16)
  .option('--out <dir>', 'where the report goes', 'bench/results/live-placement')
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse()
  .opts<{ only?: string[]; firstSeed: number; seconds: number; out: string }>();

const report = new Report('Live placement', flags.out);
for (const part of flags.only ?? Object.keys(PARTS)) report.add(await withCleanup(PARTS[part]!));
report.finish();
