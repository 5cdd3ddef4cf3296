import { readFile } from 'node:fs/promises';
import type { Command } from 'commander';
import { FreshetError, messageOf } from '../../platform/errors.js';
import { printable, stderrLogger } from '../../platform/logger.js';
import { decodeText } from '../../platform/text.js';
import { solveMmkp, type Selection } from '../../selection/mmkp.js';
import { parseProblem, type Problem } from '../../selection/problem.js';
import { jsonOption, numberIn, printJson } from '../flags.js';

/** Drops the noise that adding decimals leaves. */
const tidy = (value: number): number => Number(value.toPrecision(14));

async function readProblem(file: string): Promise<Problem> {
  try {
    return parseProblem(JSON.parse(decodeText(await readFile(file))));
  } catch (error) {
    throw new FreshetError(`${file}: ${error instanceof SyntaxError ? 'not JSON: ' : ''}${messageOf(error)}`);
  }
}

function warnOfUnusedLimits({ limits, tasks }: Problem): void {
  for (const resource of limits.keys()) {
    if (tasks.some(({ options }) => options.some(({ use }) => use.has(resource)))) continue;
    stderrLogger()('warn', `no option names "${resource}", so its limit has no effect: check the spelling`);
  }
}

function verdictOn({ feasible, optimal }: Selection): string {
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
    verdictOn(selection),
  ];
}

async function select(file: string, flags: { json?: boolean; timeLimit: number }): Promise<void> {
  const problem = await readProblem(file);
  warnOfUnusedLimits(problem);
  const start = performance.now();
  const selection = solveMmkp(problem, { timeLimitMs: flags.timeLimit });
  const ms = Number((performance.now() - start).toFixed(2));
  if (!flags.json) return console.log(describe(problem, selection).map(printable).join('\n'));
  printJson({
    feasible: selection.feasible,
    choice: Object.fromEntries(selection.choice),
    latency: tidy(selection.latency),
    ms,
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
    .action(select);
}
