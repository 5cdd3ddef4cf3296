import { existsSync, statSync } from 'node:fs';
import { mkdtemp, rename, rm } from 'node:fs/promises';
import { hostname } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { FreshetError } from '../../platform/errors.js';
import { DRAFT_PREFIX, makeFolder, syncFolder } from '../../platform/files.js';
import { VERSION } from '../../platform/installation.js';
import { SERVER_FOLDER } from '../../server/job-folder.js';
import { type ArchivedFile, type BackupManifest, writeArchive } from './archive.js';
import { Changed, OpenFiles } from './open-files.js';
import { type Snapshot, takeSnapshot } from './snapshot.js';
import { filesBelow, surveyOf } from './survey.js';

const ATTEMPTS = 50;
const RETRY_MS = 20;

export interface BackupOutcome extends BackupManifest {
  /** How many files of the data directory were copied, and their size before compression. */
  files: number;
  bytes: number;
}

/** Copies a data directory, live or not, into one file. That file appears, or replaces an older one, only when whole. */
export async function backUp(directory: string, file: string, signal?: AbortSignal): Promise<BackupOutcome> {
  const [dataDir, out] = [resolve(directory), resolve(file)];
  if (!['keys', 'node', SERVER_FOLDER].some((name) => existsSync(join(dataDir, name))))
    throw new FreshetError(`${dataDir} is not a data directory: give its --data-dir`);
  if (statSync(out, { throwIfNoEntry: false })?.isFile() === false)
    throw new FreshetError(`${out} is not a file, so the backup cannot replace it`);
  await makeFolder(dirname(out));
  const scratch = await mkdtemp(join(dirname(out), DRAFT_PREFIX));
  const open = new OpenFiles(dataDir);
  try {
    const time = Date.now();
    const { files, warnings } = await snapshotOf(open, join(scratch, 'data'), signal);
    if (existsSync(join(dataDir, 'node', 'assignments')))
      warnings.push("the backup is of a remote node, and lacks the state that the node's coordinators keep");
    const manifest = { time, release: VERSION, host: hostname(), dataDir, warnings };
    const outcome = { ...manifest, files: 0, bytes: 0 };
    function* contents(): Generator<ArchivedFile> {
      for (const part of [files, storedOutputs(dataDir)]) {
        for (const each of part) {
          if (join(dataDir, each.path) === out) continue;
          outcome.files++;
          outcome.bytes += each.size;
          yield each;
        }
      }
    }
    await writeArchive(join(scratch, 'backup'), manifest, contents(), signal);
    await rename(join(scratch, 'backup'), out);
    await syncFolder(dirname(out));
    return outcome;
  } finally {
    open.close();
    await rm(scratch, { recursive: true, force: true });
  }
}

async function snapshotOf(open: OpenFiles, scratch: string, signal?: AbortSignal): Promise<Snapshot> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await takeSnapshot(open, scratch);
    } catch (error) {
      if (!(error instanceof Changed)) throw error;
      if (attempt === ATTEMPTS)
        throw new FreshetError(
          `found no consistent copy in ${ATTEMPTS} attempts. At the last, ${error.message}`,
        );
      open.close();
      await sleep(RETRY_MS, undefined, { signal });
    }
  }
}

/** There may be millions of blobs, so these files are opened one at a time. */
function* storedOutputs(dataDir: string): Generator<ArchivedFile> {
  const open = new OpenFiles(dataDir);
  for (const folder of surveyOf(dataDir).outputs) {
    for (const path of filesBelow(dataDir, folder)) {
      try {
        // A blob may have expired since it was listed.
        const file = open.open(path);
        if (file) yield file;
      } finally {
        open.close();
      }
    }
  }
}
