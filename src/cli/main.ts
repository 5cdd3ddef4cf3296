#!/usr/bin/env node
import { CommanderError } from 'commander';
import { FreshetError, UsageError } from '../platform/errors.js';
import { printableLines } from '../platform/logger.js';
import { checkNpmFlags, withImpliedRun } from './arguments.js';
import { guardOutput, sendConsoleToStderr } from './output.js';
import { programWith, VERBS } from './program.js';

async function main(typed: string[]): Promise<void> {
  const args = withImpliedRun(typed, VERBS);
  // Only the verb in use is loaded, which keeps start-up short and memory small.
  const asked = VERBS.filter((verb) => verb === args[0]);
  const program = await programWith(asked.length ? asked : VERBS);
  checkNpmFlags(program, typed, process.env);
  program.hook('preAction', (_, verb) => {
    if (verb.opts().json) sendConsoleToStderr();
  });
  await program.parseAsync(args, { from: 'user' });
}

function exitCodeFor(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  const isSystemError = error instanceof Error && 'syscall' in error;
  if (error instanceof FreshetError || isSystemError)
    console.error(`freshet: ${printableLines(error.message)}`);
  else console.error(error);
  return error instanceof UsageError ? 2 : 1;
}

guardOutput();
await main(process.argv.slice(2)).catch((error: unknown) => (process.exitCode = exitCodeFor(error)));
