// A simulated run has its own topics and folders, apart from those of a live run.
import { randomBytes } from 'node:crypto';
import { join } from 'node:path';

export const SIMULATED = 'simulated';

/** The prefix of a run's MQTT topics and of its topology's name. */
export const prefixFor = (simulated: boolean): string => (simulated ? `${SIMULATED}/` : '');

/** The part of a data directory that a run uses. */
export const dataDirFor = (dataDir: string, simulated: boolean): string =>
  join(dataDir, simulated ? SIMULATED : '');

/** The name under which `freshet bench` runs a topology. Such a job is simulated, but gets its input from the benchmark. */
export const benchName = (): string => `freshet-bench-${randomBytes(5).toString('hex')}`;

/** Takes a topology's name, with or without its prefix. */
export const isBench = (name: string): boolean => /(^|\/)freshet-bench-[0-9a-f]{10}$/.test(name);
