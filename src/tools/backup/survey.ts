// Sorts the contents of a data directory by how they must be copied. A file of an unknown kind is copied as it is.
import { readdirSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { METADATA_FILE } from '../../log/metadata.js';
import { DRAFT_PREFIX } from '../../platform/files.js';
import { unlessAbsent } from './open-files.js';

/** Matches a job's folder, of a run or of a remote node. */
const JOB = '(?:node/topologies/)?(?:simulated/)?(?!(?:keys|node|profiles|simulated|stores)/)[^/]+';
const STORES = '(?:simulated/)?stores';

/** The first pattern that matches a folder's path gives its kind. */
const KINDS = [
  ['logs', `${JOB}/logs/[^/]+`],
  ['checkpoints', `${JOB}/state`],
  ['workingCopies', `${JOB}/tables`],
  ['sessions', `${STORES}/mqtt-sessions`],
  ['tables', `${STORES}/tables/[^/]+`],
  ['outputs', `${STORES}/(?!tables$)[^/]+`],
] as const;
const PATTERNS = KINDS.map(([kind, pattern]) => [kind, new RegExp(`^${pattern}$`)] as const);

/** Each of these belongs to a live process alone. */
const LIVE_FILE = /^(?:lock(?:\.\d+)?|run\.json|control\.token)$/;

/** Paths within the data directory. `queues` are the embedded broker's logs, and `files` are all in no such folder. */
export type Survey = Record<(typeof KINDS)[number][0] | 'queues' | 'files', string[]>;

export const isOfLiveProcess = (path: string): boolean => LIVE_FILE.test(basename(path));

/** Follows symbolic links, since a user may have moved a folder to another disk. Drafts are left out. */
function* entriesIn(root: string, folder: string): Generator<{ path: string; isFolder: boolean }> {
  for (const entry of unlessAbsent(() => readdirSync(join(root, folder), { withFileTypes: true })) ?? []) {
    if (entry.name.startsWith(DRAFT_PREFIX)) continue;
    const path = folder ? `${folder}/${entry.name}` : entry.name;
    const target = entry.isSymbolicLink() ? statSync(join(root, path)) : entry;
    if (target.isFile() || target.isDirectory()) yield { path, isFolder: target.isDirectory() };
  }
}

export function* filesBelow(root: string, folder: string): Generator<string> {
  for (const { path, isFolder } of entriesIn(root, folder)) {
    if (isFolder) yield* filesBelow(root, path);
    else yield path;
  }
}

export function surveyOf(dataDir: string): Survey {
  const survey: Survey = {
    logs: [],
    queues: [],
    checkpoints: [],
    workingCopies: [],
    sessions: [],
    tables: [],
    outputs: [],
    files: [],
  };
  const visit = (folder: string): void => {
    const entries = [...entriesIn(dataDir, folder)];
    if (folder && entries.some(({ path, isFolder }) => !isFolder && basename(path) === METADATA_FILE))
      return void survey.queues.push(folder);
    for (const { path, isFolder } of entries) {
      const [kind] = PATTERNS.find(([, pattern]) => pattern.test(path)) ?? [];
      if (isFolder && kind) survey[kind].push(path);
      else if (isFolder) visit(path);
      else if (!isOfLiveProcess(path)) survey.files.push(path);
    }
  };
  visit('');
  return survey;
}
