import { type ChildProcess, spawn } from 'node:child_process';

/**
 * Kills `child` if this process dies first, which a child in a loop cannot notice for itself. A shell waits on a
 * pipe from here, for a fraction of a thread's memory. Windows ends children with their parent by itself.
 */
export function tether(child: ChildProcess, onError: (error: Error) => void): void {
  if (process.platform === 'win32' || child.pid === undefined) return;
  const shell = spawn('/bin/sh', ['-c', 'read -r _ || kill -9 "$0"', String(child.pid)], {
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
  });
  shell.on('error', onError).unref();
  shell.stdin.on('error', () => {});
  child.once('exit', () => shell.stdin.end('\n'));
}
