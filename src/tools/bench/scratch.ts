import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { DRAFT_PREFIX, nearestFolder } from '../../platform/files.js';
import { isLocked, lockFolder } from '../../platform/lock.js';

/** A backup leaves drafts out. */
const PREFIX = `${DRAFT_PREFIX}bench-`;

const remove = (folder: string): void => rmSync(folder, { recursive: true, force: true, maxRetries: 3 });

/**
 * A data directory that lasts until `close`, or the end of the process. It is on the disk of `dataDir`, because the
 * time of a sync is part of what is measured. The folders of benchmarks that were killed are deleted first.
 */
export function openScratch(dataDir: string): { path: string; close(): void } {
  const parent = nearestFolder(dataDir);
  const earlier = readdirSync(parent).flatMap((name) => (name.startsWith(PREFIX) ? join(parent, name) : []));
  // An empty folder may be one that another benchmark is about to lock.
  earlier.filter((folder) => readdirSync(folder).length > 0 && !isLocked(folder)).forEach(remove);

  const path = mkdtempSync(join(parent, PREFIX));
  const unlock = lockFolder(path, 'a benchmark');
  const close = (): void => {
    process.off('exit', close);
    unlock();
    remove(path);
  };
  process.on('exit', close);
  return { path, close };
}
