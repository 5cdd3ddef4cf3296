import type { PlanOptions } from '../../planner/options.js';
import { Planner } from '../../planner/planner.js';
import { LIMITS, PlanningError, type Change, type Plan, type Problem } from '../../planner/problem.js';
import { assertChange } from '../../planner/validate.js';
import { FreshetError, messageOf } from '../../platform/errors.js';
import { parseJsonFile, parseJsonLines } from '../../platform/json.js';
import { readWhole } from '../read-whole.js';

/** Runs `work`, and puts the file or line `where` before the message of any planning error. */
function withLocation<T>(where: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw error instanceof PlanningError
      ? new PlanningError(`${where}: ${error.message}`, error.reason)
      : error;
  }
}

async function readWith<T>(parse: (bytes: Uint8Array) => T, path: string): Promise<T> {
  const bytes = await readWhole(path, LIMITS.bytes);
  if (bytes.length > LIMITS.bytes)
    throw new FreshetError(`${path} is over the limit of ${LIMITS.bytes / 2 ** 20} MiB`);
  try {
    return parse(bytes);
  } catch (error) {
    throw new PlanningError(`${path}: ${messageOf(error)}`);
  }
}

/** Only parses: the planner validates the problem. */
export async function readProblem(path: string): Promise<Problem> {
  return (await readWith(parseJsonFile, path)) as Problem;
}

/** Reads one change a line, all before any planning, so that a mistake on the last line shows at once. */
async function readChanges(path: string): Promise<{ where: string; change: Change }[]> {
  return (await readWith(parseJsonLines, path)).map(({ line, value: change }) => {
    const where = `${path}, line ${line}`;
    return withLocation(where, () => {
      assertChange(change);
      return { where, change };
    });
  });
}

/** Yields the plan for a problem file, and then the plan after each change in `changesFile`. */
export async function* planFile(
  file: string,
  changesFile: string | undefined,
  options: PlanOptions,
): AsyncGenerator<{ plan: Plan; problem: Problem; change?: Change }> {
  const problem = await readProblem(file);
  const changes = changesFile === undefined ? [] : await readChanges(changesFile);
  const planner = new Planner(options);
  yield { plan: withLocation(file, () => planner.update(problem)), problem: planner.problem! };
  for (const { where, change } of changes)
    yield { plan: withLocation(where, () => planner.apply(change)), problem: planner.problem!, change };
}
