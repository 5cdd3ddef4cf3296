// Lists, replays and purges a job's dead letters. A live job owns its store, so changes are sent to it as commands.
import type { StoredLetter } from '../api/letter.js';
import { FreshetError } from '../platform/errors.js';
import { lockFolder } from '../platform/lock.js';
import { randomName, systemRandom } from '../platform/random.js';
import type { ReplayOutcome } from '../protocol/control.js';
import { assertNotStandby, sendCommand } from '../server/client.js';
import { type JobFolder, pathIn } from '../server/job-folder.js';
import { openLastCheckpoints } from '../server/job/checkpoint-location.js';
import { liveRunOf } from '../server/run-record.js';
import { assertNoOtherLeader } from '../server/standby/holder.js';
import { type LetterFilter, purgeLetters, selectLetters } from '../stores/checkpoints/letter-reader.js';
import type { LetterFile } from '../stores/checkpoints/letters.js';
import { CheckpointStore, peekManifest } from '../stores/checkpoints/store.js';

/** Yields batches, oldest first. */
export async function* listDeadLetters(
  folder: JobFolder,
  filter: LetterFilter,
  onDamage: (file: LetterFile) => void,
): AsyncGenerator<StoredLetter[]> {
  const blobs = await openLastCheckpoints(folder);
  const latestIndex = async () => (await peekManifest(blobs))?.letters;
  yield* selectLetters({ blobs, latestIndex, onDamage }, filter);
}

export async function replayDeadLetters(folder: JobFolder, filter: LetterFilter): Promise<ReplayOutcome> {
  if (liveRunOf(folder)) return sendCommand(folder, 'replayLetters', filter);
  assertNotStandby(folder.dataDir);
  throw new FreshetError(
    `"${folder.name}" is not running, so nothing was replayed: start it, and run this again`,
  );
}

export async function purgeDeadLetters(
  folder: JobFolder,
  filter: LetterFilter,
  warn: (message: string) => void,
): Promise<{ purged: number }> {
  if (liveRunOf(folder)) return sendCommand(folder, 'purgeLetters', filter);

  const unlock = lockFolder(pathIn(folder), `"${folder.name}"`);
  try {
    await assertNoOtherLeader(folder);
    const blobs = await openLastCheckpoints(folder);
    if (!(await peekManifest(blobs))?.letters?.files.length) return { purged: 0 };
    const store = await CheckpointStore.takeOver(blobs, randomName(systemRandom), warn);
    return { purged: await purgeLetters(store, filter) };
  } finally {
    unlock();
  }
}
