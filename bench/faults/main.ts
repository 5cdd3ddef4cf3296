// `npm run bench -- faults [EXPERIMENT…]`: what crashes, outages and moves cost, beside what they may cost.
import { Argument, Command } from 'commander';
import { numberIn } from '../../src/cli/flags.js';
import { withCleanup } from '../../test/support/cleanup.js';
import { Report, type Target } from '../support/report.js';
import { EXPERIMENTS } from './experiments.js';

const command = new Command('faults')
  .addArgument(new Argument('[experiments...]', 'default: all').choices(Object.keys(EXPERIMENTS)))
  .option('--outage <s>', 'how long a sink is frozen or slow', numberIn(1, 50), 30)
  .option('--out <dir>', 'where the report goes', 'bench/results/faults')
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse();
const flags = command.opts<{ outage: number; out: string }>();

for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(1));

const report = new Report('Faults, at 1,000 numbered readings a second', flags.out);
for (const name of command.args.length > 0 ? command.args : Object.keys(EXPERIMENTS)) {
  const { title, method, run } = EXPERIMENTS[name]!;
  const findings = await withCleanup(() => run({ outageMs: 1_000 * flags.outage }));
  report.add({
    title,
    method,
    header: ['', 'Measured', 'At most', 'Unit'],
    rows: findings.map(({ measure, value, limit, unit }) => [measure, value, limit, unit]),
    targets: findings.flatMap(({ measure, value, limit, unit }): Target[] =>
      limit === undefined
        ? []
        : [{ what: `${title}: ${measure} (${unit})`, figure: value, bound: 'at most', limit }],
    ),
  });
}
report.finish();
