// Takes a consistent snapshot of a data directory, with no help from the processes that use it. It opens files and
// notes their sizes. The order makes the result one that a crash could have left, so an ordinary recovery is exact:
//
// 1. The labels and starts of the logs, and then of the broker's queues. Whatever a queue will deliver again is then
//    among the records that its source compares redeliveries with, and no buffer has released more than step 2 covers.
// 2. The checkpoints. Step 1 has every record after their offsets that existed then.
// 3. The embedded tables and the ends of the queues, which then have every result that the checkpoints cover.
// 4. The sources' saved parts, and the ends of the logs, which then have all that has left the queues, and the
//    input of every row in the tables.
//
// Blobs are not part of the snapshot. They are copied later, and may be newer.
import { statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { jobFoldersIn } from '../../server/job-folder.js';
import { locationFileOf } from '../../server/job/checkpoint-location.js';
import { logPath } from '../../worker/logs/layout.js';
import type { ArchivedFile } from './archive.js';
import { CheckpointSnapshot } from './checkpoint-snapshot.js';
import { LogSnapshot } from './log-snapshot.js';
import { Changed, type OpenFile, type OpenFiles } from './open-files.js';
import { filesBelow, surveyOf } from './survey.js';
import { TableSnapshots } from './table-snapshots.js';

/** A source tells redeliveries apart by their packet ids, of which there are 65,535. */
const MAX_GROWTH = 2 ** 15;

export interface Snapshot {
  files: ArchivedFile[];
  warnings: string[];
}

/** Throws `Changed` if the directory changed too much meanwhile. */
export async function takeSnapshot(files: OpenFiles, scratch: string): Promise<Snapshot> {
  const tables = await TableSnapshots.prepare(files, surveyOf(files.root).tables, scratch);
  return takeInOrder(files, tables, scratch).finally(() => tables.settled());
}

async function takeInOrder(files: OpenFiles, tables: TableSnapshots, scratch: string): Promise<Snapshot> {
  const { root } = files;
  const survey = surveyOf(root);
  const openEach = (paths: string[]): OpenFile[] => paths.flatMap((path) => files.open(path) ?? []);
  const urls = new Map<string, string | undefined>(
    survey.checkpoints.map((path) => [dirname(path), undefined]),
  );
  for (const folder of jobFoldersIn(root)) urls.set(folder.name, (await locationFileOf(folder).read())?.url);
  const stores = [...urls].map(([job, url]) => new CheckpointSnapshot(files, job, url, scratch));
  const others = openEach(survey.files);

  const logs = survey.logs.map((path) => new LogSnapshot(files, path));
  const queues = survey.queues.map((path) => new LogSnapshot(files, path));
  const taken = stores.map((store) => store.take());
  // None may still be opening files when a failure has them closed.
  await Promise.allSettled(taken);
  await Promise.all(taken);
  await tables.take();
  const areQueuesWhole = queues.map((queue) => queue.finish()).every(Boolean);
  const sessions = openEach(survey.sessions.flatMap((folder) => [...filesBelow(root, folder)]));
  for (const log of logs)
    if (!log.finish() || (queues.length > 0 && log.growth > MAX_GROWTH))
      throw new Changed(`${log.path} was growing too fast`);

  // What has left a queue is in a log by now, unless its source has rejected it.
  for (const store of areQueuesWhole ? [] : stores)
    if (await store.lacksSourceLetters()) throw new Changed(`"${store.job}" was rejecting input`);
  const after = surveyOf(root);
  if (
    !isDeepStrictEqual([after.logs, after.queues, after.tables], [survey.logs, survey.queues, tables.folders])
  )
    throw new Changed('logs, sessions or tables were being added or removed');
  for (const { path, inode } of others)
    if (statSync(join(root, path), { throwIfNoEntry: false })?.ino !== inode)
      throw new Changed(`${path} was being replaced`);

  const all: ArchivedFile[] = [
    ...others,
    ...(await tables.contents()),
    ...sessions,
    ...[...queues, ...logs].flatMap(({ contents }) => contents),
  ];
  const warnings: string[] = [];
  for (const store of stores) {
    all.push(...(await store.contents()));
    warnings.push(...(await warningsAbout(store, survey.logs)));
  }
  // Of two files with one path, the later one counts.
  return { files: [...new Map(all.map((file) => [file.path, file])).values()], warnings };
}

async function warningsAbout(store: CheckpointSnapshot, logs: string[]): Promise<string[]> {
  const { job, url } = store;
  const hasLog = (id: string): boolean =>
    (['source', 'buffer'] as const).some((kind) => logs.includes(logPath(job, { kind, id })));
  const nodes = await store.remoteNodes(hasLog);
  const warnings: string[] = [];
  if (nodes.length > 0) {
    warnings.push(
      `the backup lacks what "${job}" keeps on remote nodes (${nodes.join(', ')}): back up their data directories too`,
    );
  }
  if (url !== undefined) {
    warnings.push(
      `the backup holds a copy of the checkpoints of "${job}" from ${url}: run the restored directory without --checkpoints to use it`,
    );
  }
  return warnings;
}
