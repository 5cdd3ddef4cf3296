import { readFile } from 'node:fs/promises';
import { FreshetError, messageOf } from '../platform/errors.js';
import type { Logger } from '../platform/logger.js';
import { parseJsonFile } from '../platform/json.js';
import { type Selection, solveMmkp } from '../selection/mmkp.js';
import { parseProblem, type Problem } from '../selection/problem.js';

/** Solves the selection problem in `file`. `ms` is the time that the solver took. */
export async function solveSelection(
  file: string,
  timeLimitMs: number,
  log: Logger,
): Promise<{ problem: Problem; selection: Selection; ms: number }> {
  const problem = await readProblem(file);
  for (const resource of problem.limits.keys()) {
    if (problem.tasks.some(({ options }) => options.some(({ use }) => use.has(resource)))) continue;
    log('warn', `no option names "${resource}", so its limit has no effect: check the spelling`);
  }
  const start = performance.now();
  const selection = solveMmkp(problem, { timeLimitMs });
  return { problem, selection, ms: performance.now() - start };
}

async function readProblem(file: string): Promise<Problem> {
  try {
    return parseProblem(parseJsonFile(await readFile(file)));
  } catch (error) {
    throw new FreshetError(`${file}: ${messageOf(error)}`);
  }
}
