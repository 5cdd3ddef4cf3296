#!/usr/bin/env node
import { inspect } from 'node:util';
import { CommanderError } from 'commander';
import { FreshetError, UsageError } from '../platform/errors.js';
import { growHeapOnDemand } from '../platform/heap.js';
import { logLine, printableLines } from '../platform/logger.js';
import { checkNpmFlags, withImpliedRun } from './arguments.js';
import { guardOutput, sendConsoleToStderr } from './output.js';
import { programWith, VERBS } from './program.js';
import { keepOutputJson } from './service-output.js';

const SERVICES = ['run', 'serve', 'node'];

let logsJson = false;

async function main(typed: string[]): Promise<void> {
  const args = withImpliedRun(typed, VERBS);
  if (SERVICES.includes(args[0] ?? '')) growHeapOnDemand();
  // Only the verb in use is loaded, which keeps start-up short and memory small.
  const asked = VERBS.filter((verb) => verb === args[0]);
  const program = await programWith(asked.length ? asked : VERBS);
  checkNpmFlags(program, typed, process.env);
  program.hook('preAction', (_, verb) => {
    if (verb.opts().json) sendConsoleToStderr();
    logsJson = verb.opts().logFormat === 'json';
    if (logsJson) keepOutputJson();
  });
  await program.parseAsync(args, { from: 'user' });
}

function exitCodeFor(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  const isSystemError = error instanceof Error && 'syscall' in error;
  const message = error instanceof FreshetError || isSystemError ? error.message : undefined;
  if (logsJson) process.stderr.write(logLine('json', 'error', message ?? inspect(error)));
  else
    process.stderr.write(
      message === undefined ? `${inspect(error)}\n` : `freshet: ${printableLines(message)}\n`,
    );
  return error instanceof UsageError ? 2 : 1;
}

guardOutput();
await main(process.argv.slice(2)).catch((error: unknown) => (process.exitCode = exitCodeFor(error)));
