import { linkSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { codeOf, FreshetError } from './errors.js';
import { makeFolderSync } from './files.js';

/** Distinguishes a live process from an earlier one with the same pid. Returns `undefined` if the pid is not in use. */
function identityOf(pid: number): string | undefined {
  try {
    if (process.platform !== 'linux') return process.kill(pid, 0) && 'alive';
    const [state, ...fields] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1)!.split(' ');
    const boot = readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim();
    return state === 'Z' ? undefined : `${boot}/${fields[18]}`;
  } catch (error) {
    return codeOf(error) === 'EPERM' ? 'alive' : undefined;
  }
}

function liveHolder(path: string): number | undefined {
  try {
    const { pid, identity } = JSON.parse(readFileSync(path, 'utf8')) as { pid: number; identity: string };
    return identityOf(pid) === identity ? pid : undefined;
  } catch {
    return undefined;
  }
}

/** The id of the live process that has locked a folder. */
export const lockHolder = (folder: string): number | undefined => liveHolder(join(folder, 'lock'));

export const isLocked = (folder: string): boolean => lockHolder(folder) !== undefined;

/** Locks a folder for this process, and returns the function that unlocks it. A dead holder's lock is taken over. */
export function lockFolder(folder: string, what: string): () => void {
  makeFolderSync(folder);
  const path = join(folder, 'lock');
  // The lock is linked into place, so that no other process reads it half-written and takes its holder for dead.
  const draft = `${path}.${process.pid}`;
  try {
    writeFileSync(draft, JSON.stringify({ version: 1, pid: process.pid, identity: identityOf(process.pid) }));
    for (;;) {
      try {
        linkSync(draft, path);
        return () => rmSync(path, { force: true });
      } catch (error) {
        if (codeOf(error) !== 'EEXIST') throw error;
      }
      const pid = liveHolder(path);
      if (pid) throw new FreshetError(`${what} is already running on ${folder}, as process ${pid}`);
      rmSync(path, { force: true });
    }
  } finally {
    rmSync(draft, { force: true });
  }
}
