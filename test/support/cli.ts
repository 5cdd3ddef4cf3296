// Freshet's command line, in a child process.
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { ROOT } from './basics.js';
import { Program } from './program.js';

const cliOf = (checkout: string): string => join(checkout, 'dist/src/cli/main.js');
export const CLI = cliOf(ROOT);

export interface VerbOptions {
  /** Added to this process's environment. */
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  /** A built checkout to run instead of this one. */
  checkout?: string;
  /** A command that execs the rest, such as `['taskset', '-c', '0']`. */
  wrapper?: string[];
}

export class VerbProcess extends Program {
  constructor(args: string[], { env, checkout = ROOT, cwd = checkout, wrapper = [] }: VerbOptions = {}) {
    super([...wrapper, process.execPath, cliOf(checkout), ...args], { cwd, env: { ...process.env, ...env } });
  }
}

/** Starts a verb for the current scope, and does not wait for it. */
export const spawnVerb = (args: string[], options?: VerbOptions): VerbProcess =>
  new VerbProcess(args, options).killAtCleanup();

/** Runs a verb to its end, with `input` as its standard input. */
export function freshet(
  args: string[],
  { input = '', env, cwd = ROOT }: Pick<VerbOptions, 'env' | 'cwd'> & { input?: string | Uint8Array } = {},
): Promise<{ code: unknown; stdout: string; stderr: string }> {
  return new Promise((resolve) => {
    const options = { cwd, env: { ...process.env, ...env }, maxBuffer: 2 ** 28 };
    const child = execFile(process.execPath, [CLI, ...args], options, (error, stdout, stderr) =>
      resolve({ code: error ? error.code : 0, stdout, stderr }),
    );
    child.stdin!.on('error', () => {}).end(input);
  });
}

export const jsonLines = (text: string): unknown[] =>
  text
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line) as unknown);
