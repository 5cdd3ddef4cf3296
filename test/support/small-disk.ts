import { execFileSync, spawnSync } from 'node:child_process';
import type { TestContext } from 'vitest';
import { tempDir } from './basics.js';
import { onCleanup } from './cleanup.js';

const mount = (folder: string): boolean =>
  spawnSync('mount', ['-t', 'tmpfs', '-o', 'size=1m', 'tmpfs', folder]).status === 0;

/** A disk of 1 MiB for the current test, which is skipped where mounting is not allowed. */
export function smallDisk({ skip }: TestContext): string {
  const folder = tempDir();
  if (!mount(folder)) skip('mounting a tmpfs is not allowed here');
  onCleanup(() => execFileSync('umount', ['--lazy', folder]));
  return folder;
}
