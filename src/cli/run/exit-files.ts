// The files that a run writes as it ends.
import { accessSync, constants, mkdirSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { FreshetError, messageOf } from '../../platform/errors.js';
import { writeProblem } from '../../tools/plan/files.js';
import type { RunFlags } from './flags.js';
import type { Findings } from './run.js';

function attempt(flag: string, path: string | undefined, use: (path: string) => void): FreshetError[] {
  try {
    if (path !== undefined) use(path);
    return [];
  } catch (error) {
    return [new FreshetError(`cannot write ${flag} ${path}: ${messageOf(error)}`)];
  }
}

function checkWritable(path: string): void {
  mkdirSync(dirname(path), { recursive: true });
  const existing = statSync(path, { throwIfNoEntry: false });
  if (existing?.isDirectory()) throw new Error('it is a folder');
  accessSync(existing ? path : dirname(path), constants.W_OK);
}

export function checkExitFiles({ report, saveProblem }: RunFlags): void {
  const [error] = [
    ...attempt('--report', report, checkWritable),
    ...attempt('--save-problem', saveProblem, checkWritable),
  ];
  if (error) throw error;
}

/** Writes those that it can, and gives the errors of the others. */
export function writeExitFiles(
  { report, saveProblem }: RunFlags,
  { status, problem }: Findings,
): FreshetError[] {
  return [
    ...attempt('--report', report, (path) => writeFileSync(path, `${JSON.stringify(status, null, 2)}\n`)),
    ...attempt('--save-problem', saveProblem, (path) => problem && writeProblem(path, problem)),
  ];
}
