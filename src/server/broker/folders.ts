// A `run` keeps its broker's data in its topology's folder, and `serve` in its own. Each takes over what the other left.
import { SIMULATED } from '../../api/simulated.js';
import { isLocked } from '../../platform/lock.js';
import { type JobFolder, jobFoldersIn, pathIn, SERVER_FOLDER, serverFolderOf } from '../job-folder.js';
import type { OtherBroker } from './handover.js';

/** `home` is a job's folder, or the server's. */
export const brokerIn = (home: JobFolder): OtherBroker => ({
  folder: pathIn(home, 'broker'),
  job: home.name === SERVER_FOLDER ? undefined : home.name,
});

/** The brokers that the one in `home` takes over from. A simulated run must not take real data from a later run. */
export function predecessorsOf({ dataDir, name }: JobFolder): OtherBroker[] {
  if (name.startsWith(`${SIMULATED}/`)) return [];
  const homes = name === SERVER_FOLDER ? jobFoldersIn(dataDir) : [serverFolderOf(dataDir)];
  return homes.filter((home) => !isLocked(pathIn(home))).map(brokerIn);
}
