import { existsSync, readdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { FreshetError, UsageError } from '../platform/errors.js';
import { prefixFor } from '../api/simulated.js';

/** Every run writes a file of this name in its job's folder. */
const MARKER = 'store';

/** Where a job keeps its data. */
export interface JobFolder {
  dataDir: string;
  /** The path within `dataDir`: the topology's name, after `simulated/` for a simulated job. */
  name: string;
}

export const pathIn = ({ dataDir, name }: JobFolder, file = ''): string => join(dataDir, name, file);

function namesIn(dataDir: string, simulated: boolean): string[] {
  const prefix = prefixFor(simulated);
  const folder = join(dataDir, prefix);
  return (existsSync(folder) ? readdirSync(folder) : [])
    .map((name) => prefix + name)
    .filter((name) => existsSync(join(dataDir, name, MARKER)));
}

/** Finds a job, running or not. `asked` is optional if there is only one. Live jobs come before simulated ones. */
export function findJobFolder(directory: string, asked?: string): JobFolder {
  const dataDir = resolve(directory);
  const [live, simulated] = [namesIn(dataDir, false), namesIn(dataDir, true)];
  const all = [...live, ...simulated];
  if (all.length === 0) throw new FreshetError(`no topology has run in ${dataDir}: give its --data-dir`);
  if (asked === undefined) {
    const names = live.length > 0 ? live : simulated;
    if (names.length > 1) throw new UsageError(`name a topology: ${dataDir} holds ${names.join(', ')}`);
    return { dataDir, name: names[0]! };
  }
  const name = [asked, prefixFor(true) + asked].find((each) => all.includes(each));
  if (!name)
    throw new FreshetError(`there is no topology "${asked}" in ${dataDir}, which holds ${all.join(', ')}`);
  return { dataDir, name };
}
