import { existsSync, readdirSync } from 'node:fs';
import { mkdtemp, open, rename, rm, writeFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { FreshetError } from '../../platform/errors.js';
import { DRAFT_PREFIX, makeFolder, nearestFolder, syncFolder } from '../../platform/files.js';
import { isLocked } from '../../platform/lock.js';
import { prefixFor } from '../../api/simulated.js';
import { namesIn } from '../../worker/logs/layout.js';
import { type ArchivedFile, readArchive } from './archive.js';
import type { BackupOutcome } from './backup.js';
import { separateSessions, warnOfSessions } from './outside-sessions.js';

export interface RestoreOptions {
  /** The directory is to run beside the original, so its sources get MQTT sessions of their own. */
  asCopy?: boolean;
  signal?: AbortSignal;
}

/** Unpacks a backup into a data directory that is absent or empty. Nothing appears there unless the backup is intact. */
export async function restore(
  file: string,
  directory: string,
  { asCopy, signal }: RestoreOptions = {},
): Promise<BackupOutcome> {
  const dataDir = resolve(directory);
  assertVacant(dataDir);
  // A folder that exists may be a mount point, or belong to a parent that cannot be written, so it is filled from within.
  const exists = existsSync(dataDir);
  const staging = await mkdtemp(join(nearestFolder(dataDir), DRAFT_PREFIX));
  try {
    const unpacker = new Unpacker(staging);
    const manifest = await readArchive(file, (each) => unpacker.write(each), signal);
    await unpacker.finish();
    const isOriginalLive = manifest.host === hostname() && isInUse(manifest.dataDir);
    const sessions = await (asCopy || isOriginalLive ? separateSessions : warnOfSessions)(staging);

    assertVacant(dataDir);
    if (exists) {
      for (const name of readdirSync(staging)) await rename(join(staging, name), join(dataDir, name));
    } else {
      await makeFolder(dirname(dataDir));
      await rename(staging, dataDir);
    }
    await syncFolder(exists ? dataDir : dirname(dataDir));
    const { files, bytes } = unpacker;
    return { ...manifest, warnings: [...manifest.warnings, ...sessions], files, bytes };
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}

/** A run, a server and a node each lock a folder of their own. */
function isInUse(dataDir: string): boolean {
  try {
    return [false, true]
      .map((simulated) => join(dataDir, prefixFor(simulated)))
      .some((parent) => namesIn(parent).some((name) => isLocked(join(parent, name))));
  } catch {
    // It is not a folder, or it is another user's.
    return false;
  }
}

function assertVacant(dataDir: string): void {
  if (isInUse(dataDir)) throw new FreshetError(`${dataDir} is in use: restore into another --data-dir`);
  if (namesIn(dataDir).some((name) => !name.startsWith(DRAFT_PREFIX) && name !== 'lost+found'))
    throw new FreshetError(`${dataDir} is not empty: move it away, or restore into another --data-dir`);
}

/** Writes files durably. An archive has a folder's files together, so one sync of the folder serves them all. */
class Unpacker {
  files = 0;
  bytes = 0;
  private folder: string | undefined;

  constructor(private readonly root: string) {}

  async write({ path, mode, mtime, size, content }: ArchivedFile): Promise<void> {
    const target = join(this.root, path);
    if (dirname(target) !== this.folder) {
      await this.finish();
      await makeFolder((this.folder = dirname(target)));
    }
    const file = await open(target, 'wx', mode & 0o777);
    try {
      await writeFile(file, content);
      // Blobs expire by this time.
      await file.utimes(mtime, mtime);
      await file.sync();
    } finally {
      await file.close();
    }
    this.files++;
    this.bytes += size;
  }

  async finish(): Promise<void> {
    if (this.folder) await syncFolder(this.folder);
  }
}
