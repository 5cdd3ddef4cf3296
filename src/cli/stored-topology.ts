// Finds a topology by name in a data directory, whether or not it is running.
import { existsSync, readdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { FreshetError, UsageError } from '../platform/errors.js';
import { prefixFor } from '../api/simulated.js';

/** Every run leaves this note in its topology's folder. */
const MARKER = 'store';

export interface StoredTopology {
  dataDir: string;
  /** Its folder in the data directory: its name, or `simulated/` and its name. */
  name: string;
}

function namesIn(dataDir: string, simulated: boolean): string[] {
  const prefix = prefixFor(simulated);
  const folder = join(dataDir, prefix);
  return (existsSync(folder) ? readdirSync(folder) : [])
    .map((name) => prefix + name)
    .filter((name) => existsSync(join(dataDir, name, MARKER)));
}

/** `asked` may be left out where there is only one. A live topology comes before a simulated one. */
export function findTopology(directory: string, asked?: string): StoredTopology {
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
