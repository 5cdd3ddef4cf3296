// `npm run bench -- riot [PART…]`: RIoTBench's measures of each task and each dataflow.
import { Argument, Command } from 'commander';
import { integerIn } from '../../src/cli/flags.js';
import { messageOf } from '../../src/platform/errors.js';
import { withCleanup } from '../../test/support/cleanup.js';
import { generatedRows, rowsIn } from '../support/load/rows.js';
import { Report } from '../support/report.js';
import { dataflows } from './dataflows.js';
import { operators } from './operators.js';

const command = new Command('riot')
  .addArgument(new Argument('[part]', 'both, unless one is named').choices(['operators', 'dataflows']))
  .option('--file <path>', "rows of RIoTBench's SenML, in place of generated ones")
  .option('--rate <n>', 'rows a second offered to each dataflow', integerIn(1, 100_000), 1_000)
  .option('--smoke', 'a brief pass, which shows only that the benchmark works')
  .option('--out <dir>', 'where the report goes', 'bench/results/riot')
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse();
const { file, rate, smoke, out } = command.opts<{ file?: string; rate: number; smoke?: true; out: string }>();
const [part] = command.args;

try {
  const rows = await (file === undefined ? generatedRows() : rowsIn(file));
  const report = new Report(
    `RIoTBench, on ${file === undefined ? 'generated SYS rows' : 'a given file'}`,
    out,
  );
  if (part !== 'dataflows') report.add(await withCleanup(() => operators(rows, smoke ? 0 : 750)));
  if (part !== 'operators') report.add(await dataflows({ file, rate, ms: smoke ? 1_000 : 10_000 }));
  report.finish();
} catch (error) {
  console.error(`riot: ${messageOf(error)}`);
  process.exitCode = 1;
}
