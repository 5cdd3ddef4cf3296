import { existsSync, readdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { FreshetError, UsageError } from '../platform/errors.js';
import { prefixFor } from '../api/simulated.js';

/** Every run writes a file of this name in its job's folder. */
const MARKER = 'store';
/** No topology's name starts with an underscore. */
export const SERVER_FOLDER = '_server';

/** Where a job keeps its data. */
export interface JobFolder {
  dataDir: string;
  /** The path within `dataDir`: the topology's name, after `simulated/` for a simulated job. */
  name: string;
}

export const pathIn = ({ dataDir, name }: JobFolder, file = ''): string => join(dataDir, name, file);

export function partsOfName(name: JobFolder['name']): { topology: string; simulated: boolean } {
  const simulated = name.startsWith(prefixFor(true));
  return { topology: name.slice(prefixFor(simulated).length), simulated };
}

/** Where `serve` keeps its own lock, record and output, as a `run` does in its job's folder. */
export const serverFolderOf = (dataDir: string): JobFolder => ({
  dataDir: resolve(dataDir),
  name: SERVER_FOLDER,
});

export const hasRunIn = (folder: JobFolder): boolean => existsSync(pathIn(folder, MARKER));

/** The jobs that have run in a data directory. */
export function jobFoldersIn(directory: string): JobFolder[] {
  const dataDir = resolve(directory);
  return [prefixFor(false), prefixFor(true)].flatMap((prefix) => {
    const parent = join(dataDir, prefix);
    return (existsSync(parent) ? readdirSync(parent) : [])
      .map((name) => ({ dataDir, name: prefix + name }))
      .filter(hasRunIn);
  });
}

/** The names that a user may mean by `asked`, the likelier first. */
export const meaningsOf = (asked: string): string[] => [asked, prefixFor(true) + asked];

/** `asked` is optional if there is only one job. Jobs on real input come before simulated ones. */
export function chooseJob(jobs: JobFolder[], asked: string | undefined, where: string): JobFolder {
  const namesOf = (folders: JobFolder[]): string => folders.map(({ name }) => name).join(', ');
  if (jobs.length === 0) throw new FreshetError(`no topology has run in ${where}: give its --data-dir`);
  if (asked === undefined) {
    const real = jobs.filter(({ name }) => !partsOfName(name).simulated);
    const candidates = real.length > 0 ? real : jobs;
    if (candidates.length > 1) throw new UsageError(`name a topology: ${where} holds ${namesOf(candidates)}`);
    return candidates[0]!;
  }
  const [job] = meaningsOf(asked).flatMap((meant) => jobs.filter(({ name }) => name === meant));
  if (!job)
    throw new FreshetError(`there is no topology "${asked}" in ${where}, which holds ${namesOf(jobs)}`);
  return job;
}

/** Finds a job, running or not. */
export function findJobFolder(directory: string, asked?: string): JobFolder {
  return chooseJob(jobFoldersIn(directory), asked, resolve(directory));
}
