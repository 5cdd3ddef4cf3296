// A simulated run has its own topics and folders, apart from those of a live run.
import { join } from 'node:path';

export const SIMULATED = 'simulated';

/** The prefix of a run's MQTT topics and of its topology's name. */
export const prefixFor = (simulated: boolean): string => (simulated ? `${SIMULATED}/` : '');

/** The part of a data directory that a run uses. */
export const dataDirFor = (dataDir: string, simulated: boolean): string =>
  join(dataDir, simulated ? SIMULATED : '');
