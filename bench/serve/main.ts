// `npm run bench -- serve`: what a server costs with many topologies, and over many deploys.
import { Argument, Command } from 'commander';
import { withCleanup } from '../../test/support/cleanup.js';
import { Report, type Section } from '../support/report.js';
import { manyTopologies } from './many.js';
import { redeploys } from './redeploys.js';
import { stateQueries } from './state-queries.js';
import { takeover } from './takeover.js';

const PARTS: Record<string, (smoke: boolean) => Promise<Section>> = {
  many: manyTopologies,
  redeploys,
  state: stateQueries,
  takeover,
};

const command = new Command('serve')
  .addArgument(new Argument('[parts...]', 'default: all').choices(Object.keys(PARTS)))
  .option('--smoke', 'a brief pass, which shows only that the benchmark works')
  .option('--out <dir>', 'where the report goes', 'bench/results/serve')
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse();
const { smoke = false, out } = command.opts<{ smoke?: true; out: string }>();

const report = new Report('A server', out);
for (const name of command.args.length > 0 ? command.args : Object.keys(PARTS))
  report.add(await withCleanup(() => PARTS[name]!(smoke)));
report.finish();
