// Environments for a child process whose clock is wrong.
import { execFileSync } from 'node:child_process';

/** JavaScript's clocks start at `time`. This needs no outside program. */
export function clockStartingAt(time: number): NodeJS.ProcessEnv {
  return {
    NODE_OPTIONS: `--import ${new URL('./shifted-clock.js', import.meta.url).href}`,
    CLOCK_SHIFT_MS: String(time - Date.now()),
  };
}

/**
 * The system's wall clock is ahead, through libfaketime. The `faketime` command would not pass signals on to the
 * process, so only its settings are used.
 */
export function clockAhead(seconds: number): NodeJS.ProcessEnv {
  const args = ['-m', '-f', '+0s', 'printenv', 'LD_PRELOAD'];
  return {
    LD_PRELOAD: execFileSync('faketime', args, { encoding: 'utf8' }).trim(),
    FAKETIME: `+${seconds}s`,
    FAKETIME_DONT_FAKE_MONOTONIC: '1',
  };
}
