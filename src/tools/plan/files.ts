import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { parseJson } from '../../planner/fields.js';
import { LIMITS, PlanningError, type Change, type Problem } from '../../planner/problem.js';
import { assertChange } from '../../planner/validate.js';
import { FreshetError } from '../../platform/errors.js';
import { decodeText, readChunks } from '../../platform/text.js';

/** Runs `work`, and says in any planning error which file or line it was working on. */
export function blaming<T>(where: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw error instanceof PlanningError
      ? new PlanningError(`${where}: ${error.message}`, error.reason)
      : error;
  }
}

async function readText(path: string): Promise<string> {
  const chunks = [];
  let size = 0;
  for await (const chunk of readChunks(path)) {
    size += chunk.length;
    if (size > LIMITS.bytes)
      throw new FreshetError(`${path} is over the limit of ${LIMITS.bytes / 2 ** 20} MiB`);
    chunks.push(chunk);
  }
  return decodeText(Buffer.concat(chunks));
}

/** The planner checks the problem when it is given it. */
export async function readProblem(path: string): Promise<Problem> {
  const text = await readText(path);
  return blaming(path, () => parseJson(text) as Problem);
}

export function writeProblem(path: string, problem: Problem): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, `${JSON.stringify(problem, null, 2)}\n`);
}

/** Reads one change a line, all before any planning, so that a slip on the last line shows at once. */
export async function readChanges(path: string): Promise<{ where: string; change: Change }[]> {
  return (await readText(path)).split(/\r\n?|\n/).flatMap((line, index) => {
    if (line.trim() === '') return [];
    const where = `${path}, line ${index + 1}`;
    return blaming(where, () => {
      const change = parseJson(line);
      assertChange(change);
      return { where, change };
    });
  });
}
