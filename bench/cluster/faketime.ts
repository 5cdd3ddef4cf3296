import { execFileSync } from 'node:child_process';

/**
 * The environment of a process whose wall clock is ahead. `faketime` itself would stand between the process
 * and our signals, so only its settings are borrowed.
 */
export function clockAhead(seconds: number): NodeJS.ProcessEnv {
  const args = ['-m', '-f', '+0s', 'printenv', 'LD_PRELOAD'];
  return {
    LD_PRELOAD: execFileSync('faketime', args, { encoding: 'utf8' }).trim(),
    FAKETIME: `+${seconds}s`,
    FAKETIME_DONT_FAKE_MONOTONIC: '1',
  };
}
