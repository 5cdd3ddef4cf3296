// `npm run bench -- live-placement`: whether live plans are predicted well, beat the baselines, and follow changes.
import { Command } from 'commander';
import { numberIn } from '../../src/cli/flags.js';
import { withCleanup } from '../../test/support/cleanup.js';
import { Report } from '../support/report.js';
import { afterChanges } from './changes.js';
import { comparePlacements } from './placements.js';

const flags = new Command('live-placement')
  .option('--seconds <n>', 'how long each placement is measured', numberIn(1), 16)
  .option('--out <dir>', 'where the report goes', 'bench/results/live-placement')
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse()
  .opts<{ seconds: number; out: string }>();

const report = new Report('Live placement', flags.out);
for (const section of await withCleanup(() => comparePlacements(flags.seconds))) report.add(section);
report.add(await withCleanup(afterChanges));
report.finish();
