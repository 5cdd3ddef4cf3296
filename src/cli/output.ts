// Standard output and standard error, which may be pipes that close.
import { Console } from 'node:console';
import { once } from 'node:events';
import { codeOf } from '../platform/errors.js';
import { printable } from '../platform/logger.js';

/** A write to a terminal that has closed fails with EIO. For a file, that code means a faulty disk. */
const hasReaderLeft = (error: Error): boolean => codeOf(error) === (process.stdout.isTTY ? 'EIO' : 'EPIPE');

let onOutputError = (error: Error): void => process.exit(hasReaderLeft(error) ? 0 : 1);

/** Exits when the reader of standard output, such as `head`, has seen enough. A closed standard error is ignored. */
export function guardOutput(): void {
  process.stdout.on('error', (error: Error) => onOutputError(error));
  process.stderr.on('error', () => {});
}

/** Makes a closed standard output abort `stop` instead of exiting, for a verb that must shut down in order. */
export function stopOnClosedOutput(stop: AbortController): AbortController {
  onOutputError = (error) => {
    if (!hasReaderLeft(error)) process.exitCode = 1;
    stop.abort();
  };
  return stop;
}

/** For a server, which must outlive whatever reads its output. */
export function ignoreClosedOutput(): void {
  onOutputError = () => {};
}

export function printJson(value: unknown): void {
  process.stdout.write(`${JSON.stringify(value)}\n`);
}

export const warn = (message: string): void => console.error(`freshet: ${printable(message)}`);

/** A promise to wait for while standard output is full. `guardOutput` deals with write errors. */
export function outputDrained(): Promise<void> | undefined {
  if (!process.stdout.writableNeedDrain) return undefined;
  const ignore = (): void => {};
  return once(process.stdout, 'drain').then(ignore, ignore);
}

/** Keeps what a topology prints out of the JSON. */
export function sendConsoleToStderr(): void {
  globalThis.console = new Console(process.stderr);
}
