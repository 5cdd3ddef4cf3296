// `npm run bench -- dashboard`: what the history and an open page cost.
import { Argument, Command } from 'commander';
import { withCleanup } from '../../test/support/cleanup.js';
import { Report, type Section } from '../support/report.js';
import { historyCost } from './history.js';
import { openPage } from './open-page.js';

const PARTS: Record<string, (smoke: boolean) => Promise<Section>> = { history: historyCost, page: openPage };

const command = new Command('dashboard')
  .addArgument(new Argument('[parts...]', 'default: all').choices(Object.keys(PARTS)))
  .option('--smoke', 'a brief pass, which shows only that the benchmark works')
  .option('--out <dir>', 'where the report goes', 'bench/results/dashboard')
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse();
const { smoke = false, out } = command.opts<{ smoke?: true; out: string }>();

const report = new Report('The dashboard', out);
for (const name of command.args.length > 0 ? command.args : Object.keys(PARTS))
  report.add(await withCleanup(() => PARTS[name]!(smoke)));
report.finish();
