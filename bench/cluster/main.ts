// `npm run bench -- cluster [PART…]`: what remote nodes cost, and how that grows.
import { mkdirSync, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { Argument, Command } from 'commander';
import { integerIn } from '../../src/cli/flags.js';
import { withCleanup } from '../../test/support/cleanup.js';
import { markdownTable } from '../support/table.js';
import { clockError } from './clocks.js';
import type { Table } from './common.js';
import { realGrowth, simulatedGrowth } from './growth.js';
import { wear } from './wear.js';

const sizesUpTo = (most: number, fractions: number[]): number[] => [
  ...new Set(fractions.map((fraction) => Math.max(3, Math.round(most * fraction)))),
];

const PARTS: Record<string, () => Promise<Table>> = {
  nodes: () => realGrowth(sizesUpTo(flags.nodes, [1 / 6, 1 / 2, 1])),
  simulation: () => simulatedGrowth(sizesUpTo(flags.simulated, [0.01, 0.03, 0.1, 0.3, 1])),
  clocks: clockError,
  wear,
};

const command = new Command('cluster')
  .addArgument(new Argument('[parts...]', 'all unless given').choices(Object.keys(PARTS)))
  .option('--nodes <n>', 'the most real nodes', integerIn(3, 200), 30)
  .option('--simulated <n>', 'the most simulated nodes', integerIn(3, 5_000), 1_000)
  .option('--out <dir>', 'where the report goes', 'bench/results/cluster')
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse();
const flags = command.opts<{ nodes: number; simulated: number; out: string }>();

const sections = [`# Cluster\n\nNode ${process.versions.node} on ${cpus().length} × ${cpus()[0]?.model}.`];
console.log(`${sections[0]}\n`);
for (const part of command.args.length > 0 ? command.args : Object.keys(PARTS)) {
  const { title, header, rows } = await withCleanup(PARTS[part]!);
  sections.push(`## ${title}\n\n${markdownTable(header, rows)}`);
  console.log(`${sections.at(-1)}\n`);
}
mkdirSync(flags.out, { recursive: true });
writeFileSync(join(flags.out, 'README.md'), `${sections.join('\n\n')}\n`);
