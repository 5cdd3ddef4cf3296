import { closeSync } from 'node:fs';
import { isatty } from 'node:tty';
import { systemClock } from '../platform/clock.js';

/** npm forwards the Ctrl-C that the terminal has already sent, so signals this close together count as one. */
const ECHO_MS = 1_000;
const PARENT_POLL_MS = 1_000;
const firstParent = process.ppid;

/**
 * Aborts at Ctrl-C or SIGTERM, if the terminal closes, or if a parent `npm start` is killed. A second signal ends the
 * process. SIGHUP is ignored where there is no terminal to close, as under nohup or a service manager.
 */
export function stopOnSignal({ outlivesTerminal = false } = {}): AbortController {
  const stop = new AbortController();
  // Node undoes nohup's ignoring of the signal, so nohup shows only in the streams that it has taken off the terminal.
  // Only on Linux is standard input one of those.
  const terminals = [0, 1, 2].filter(isatty);
  const endsWithTerminal =
    !outlivesTerminal && terminals.some((fd) => fd > 0 || process.platform === 'linux');
  process.on('SIGHUP', () => endsWithTerminal && stop.abort());
  // As it exits, Node restores the terminal's settings, and crashes if the terminal has gone.
  process.once('exit', () => terminals.filter((fd) => !isatty(fd)).forEach((fd) => closeSync(fd)));
  let firstAt: number | undefined;
  for (const signal of ['SIGINT', 'SIGTERM']) {
    process.on(signal, () => {
      firstAt ??= systemClock.monotonic();
      if (systemClock.monotonic() - firstAt > ECHO_MS) process.exit(1);
      stop.abort();
    });
  }
  // Only under Freshet's own script: a user's script may leave this process in the background on purpose.
  if (process.env.npm_lifecycle_event === 'start' && process.env.npm_package_name === 'freshet') {
    setInterval(() => process.ppid !== firstParent && stop.abort(), PARENT_POLL_MS).unref();
  }
  return stop;
}

/** Ends the process once its output is written. A topology's own code may have left a timer or a socket open. */
export function exitSoon(): void {
  setImmediate(() => process.stdout.write('', () => process.stderr.write('', () => process.exit())));
}
