// The files that a run or a benchmark writes as it ends.
import { accessSync, constants, mkdirSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { FreshetError, messageOf } from '../platform/errors.js';
import type { FinalReport } from '../server/job/execution.js';

export interface ExitFiles {
  report?: string;
  saveProblem?: string;
}

function attempt(flag: string, path: string | undefined, use: (path: string) => void): FreshetError[] {
  try {
    if (path !== undefined) use(path);
    return [];
  } catch (error) {
    return [new FreshetError(`cannot write ${flag} ${path}: ${messageOf(error)}`)];
  }
}

/** `flag` is the one that named the file, if it was given. */
export function checkWritable(flag: string, file: string | undefined): void {
  const [error] = attempt(flag, file, (path) => {
    mkdirSync(dirname(path), { recursive: true });
    const existing = statSync(path, { throwIfNoEntry: false });
    if (existing?.isDirectory()) throw new Error('it is a folder');
    accessSync(existing ? path : dirname(path), constants.W_OK);
  });
  if (error) throw error;
}

function writeJson(path: string, value: unknown): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, `${JSON.stringify(value, null, 2)}\n`);
}

export function checkExitFiles({ report, saveProblem }: ExitFiles): void {
  checkWritable('--report', report);
  checkWritable('--save-problem', saveProblem);
}

/** Writes the files that can be written, and returns the errors of the others. */
export function writeExitFiles(
  { report, saveProblem }: ExitFiles,
  { status, problem }: FinalReport,
): FreshetError[] {
  return [
    ...attempt('--report', report, (path) => writeJson(path, status)),
    ...attempt('--save-problem', saveProblem, (path) => problem && writeJson(path, problem)),
  ];
}
