// Standard output and standard error, which may be pipes that close.
import { Console } from 'node:console';
import { codeOf } from '../platform/errors.js';

let onOutputError = (error: Error): void => process.exit(codeOf(error) === 'EPIPE' ? 0 : 1);

/** A verb ends when the reader of its output, such as `head`, has seen enough. It can do without its messages. */
export function guardOutput(): void {
  process.stdout.on('error', (error: Error) => onOutputError(error));
  process.stderr.on('error', () => {});
}

/** For a verb that has work to finish before it ends. */
export function stopOnClosedOutput(stop: AbortController): AbortController {
  onOutputError = (error) => {
    if (codeOf(error) !== 'EPIPE') process.exitCode = 1;
    stop.abort();
  };
  return stop;
}

/** Keeps what a topology prints out of the JSON. */
export function sendConsoleToStderr(): void {
  globalThis.console = new Console(process.stderr);
}
