// Moves sessions and retained messages between the folders of two brokers: a `run`'s, in its topology's folder, and that
// of `serve`. Each moves by one rename, so a crash leaves it whole in one of the two.
import { existsSync, readdirSync, renameSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { codeOf } from '../../platform/errors.js';
import { makeFolderSync, syncFolderSync } from '../../platform/files.js';
import { randomName, systemRandom } from '../../platform/random.js';

export const SESSIONS = 'sessions';
export const RETAINED = 'retained';

/** The folder of a broker that is not running. */
export interface OtherBroker {
  folder: string;
  /** The job that it belongs to, unless it is the folder of `serve`. */
  job?: string;
}

export const namesIn = (folder: string): string[] => (existsSync(folder) ? readdirSync(folder) : []);

/** Returns the new path, or `undefined` if another process has moved it first. */
export function moveInto(folder: string, path: string, name = basename(path)): string | undefined {
  makeFolderSync(folder);
  try {
    renameSync(path, join(folder, name));
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
  syncFolderSync(folder);
  syncFolderSync(dirname(path));
  return join(folder, name);
}

/** Moves another broker's logs of retained messages to beside this broker's own, and returns their new paths. */
export function takeRetained(from: string, to: string): string[] {
  return namesIn(from)
    .filter((name) => name.startsWith(RETAINED))
    .flatMap((name) => moveInto(to, join(from, name), `${RETAINED}-${randomName(systemRandom)}`) ?? []);
}

/** The logs that `takeRetained` has moved here, and that are not yet merged. */
export const unmergedRetained = (folder: string): string[] =>
  namesIn(folder)
    .filter((name) => name.startsWith(`${RETAINED}-`))
    .map((name) => join(folder, name));
