import { execFileSync, spawnSync } from 'node:child_process';
import { onTestFinished } from 'vitest';
import { tempDir } from './basics.js';

const mount = (folder) => spawnSync('mount', ['-t', 'tmpfs', '-o', 'size=1m', 'tmpfs', folder]).status === 0;

/** A disk of 1 MiB for the current test, which is skipped where it cannot have one. */
export function smallDisk({ skip }) {
  const folder = tempDir();
  if (!mount(folder)) skip('mounting a tmpfs is not allowed here');
  onTestFinished(() => void execFileSync('umount', ['--lazy', folder]));
  return folder;
}
