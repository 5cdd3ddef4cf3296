// LMDB maps its file into memory, so reading a page that is missing kills the process with SIGBUS, and it takes an
// empty file for a new table. These checks come first, and turn both into errors.
import { execFile } from 'node:child_process';
import { existsSync, statSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import type { RootDatabase } from 'lmdb';
import { FreshetError } from '../../platform/errors.js';

const DATA_FILE = 'data.mdb';
/** An empty marker file, which shows that the folder has held a table. */
const CREATED_FILE = 'created';
/** LMDB starts a file with two pages in one write. */
const MIN_BYTES = 2 * 4_096;

/** A script that reads every page in use. Its aborted write makes LMDB read the list of free pages too. */
const READ_EVERYTHING = `
  const { open, ABORT } = require(process.argv[1]);
  const root = open({ path: process.argv[2], noSubdir: false, encoding: 'binary', overlappingSync: false });
  for (const name of [...root.getKeys()]) root.openDB(name, { encoding: 'binary' }).getRange().forEach(() => {});
  root.transactionSync(() => (root.putSync('probe', Buffer.alloc(2 ** 20)), ABORT));`;

const sizeIn = (folder: string): number =>
  statSync(join(folder, DATA_FILE), { throwIfNoEntry: false })?.size ?? 0;

export const isEmpty = (folder: string): boolean => sizeIn(folder) === 0;

export const damaged = (folder: string, how: string): FreshetError =>
  new FreshetError(
    `the table in ${folder} is damaged, since its ${DATA_FILE} ${how}: restore the folder from a backup, or move it away to start an empty table`,
  );

export async function markCreated(folder: string): Promise<void> {
  await writeFile(join(folder, CREATED_FILE), '');
}

export function assertNotGone(folder: string): void {
  // In this order, since another process may be creating the table.
  const wasCreated = existsSync(join(folder, CREATED_FILE));
  const size = sizeIn(folder);
  if (size === 0 && wasCreated) throw damaged(folder, 'is missing or empty');
  if (size > 0 && size < MIN_BYTES) throw damaged(folder, `was cut short, to ${size} bytes`);
}

export async function assertNotCutShort(folder: string, root: RootDatabase<string, string>): Promise<void> {
  const { pageSize, lastPageNumber } = root.getStats() as { pageSize: number; lastPageNumber: number };
  const [size, expected] = [sizeIn(folder), (lastPageNumber + 1) * pageSize];
  if (size >= expected) return;
  // An intact file is short too if its last pages were freed before they were written.
  if (size % pageSize === 0 && (await survivesReading(folder))) return;
  throw damaged(folder, `was cut short, to ${size} of ${expected} bytes`);
}

function survivesReading(folder: string): Promise<boolean> {
  const lmdb = createRequire(import.meta.url).resolve('lmdb');
  return new Promise((resolve) =>
    execFile(process.execPath, ['-e', READ_EVERYTHING, lmdb, folder], (error) => resolve(!error)),
  );
}
