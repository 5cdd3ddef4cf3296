import type { Command } from 'commander';
import { printable, stderrLogger } from '../../platform/logger.js';
import type { Selection } from '../../selection/mmkp.js';
import type { Problem } from '../../selection/problem.js';
import { solveSelection } from '../../tools/select.js';
import { jsonOption, numberIn } from '../flags.js';
import { printJson } from '../output.js';

/** Drops the noise that adding decimals leaves. */
const tidy = (value: number): number => Number(value.toPrecision(14));

function conclusionOf({ feasible, optimal }: Selection): string {
  if (feasible)
    return optimal
      ? 'This is the least latency that fits.'
      : 'This fits, but the search was cut short: a faster choice may exist.';
  return optimal
    ? 'Nothing fits. This choice overloads least.'
    : 'The search was cut short before anything was found to fit.';
}

function describe({ limits }: Problem, selection: Selection): string[] {
  const width = Math.max(0, ...[...selection.choice.keys()].map(({ length }) => length));
  return [
    ...[...selection.choice].map(([task, option]) => `${task.padEnd(width)}  ${option}`),
    '',
    `latency: ${tidy(selection.latency)}`,
    ...[...selection.use].map(([resource, use]) => `${resource}: ${tidy(use)} of ${limits.get(resource)}`),
    conclusionOf(selection),
  ];
}

async function run(file: string, flags: { json?: boolean; timeLimit: number }): Promise<void> {
  const { problem, selection, ms } = await solveSelection(file, flags.timeLimit, stderrLogger());
  if (!flags.json) return console.log(describe(problem, selection).map(printable).join('\n'));
  printJson({
    feasible: selection.feasible,
    choice: Object.fromEntries(selection.choice),
    latency: tidy(selection.latency),
    ms: Number(ms.toFixed(2)),
    optimal: selection.optimal,
    use: Object.fromEntries([...selection.use].map(([resource, use]) => [resource, tidy(use)])),
  });
}

export default function (command: Command): void {
  command
    .description('Pick an implementation for each task, for the least latency within resource limits')
    .argument('<file>', 'a selection problem, as JSON')
    .option('--time-limit <ms>', 'after this long, give the best choice so far', numberIn(0), 5_000)
    .addOption(jsonOption())
    .action(run);
}
