// A log that is open frees disk space by itself. This does the same for the kept input of stopped topologies.
import { existsSync, readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { isLocked } from '../../platform/lock.js';
import { keptAmong } from '../../log/history.js';
import { dataDirFor } from '../../api/simulated.js';

const pathsIn = (folder: string): string[] =>
  existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : [];

/** Deletes `bytes` of kept input, oldest first, from the logs of a data directory that no process has open. */
export function freeUnattended(dataDir: string, bytes: number): void {
  if (bytes <= 0) return;
  const files = [dataDir, join(dataDir, 'node', 'topologies')]
    .flatMap((root) => [root, dataDirFor(root, true)])
    .flatMap(pathsIn)
    .flatMap((topology) => pathsIn(join(topology, 'logs')))
    .filter((log) => statSync(log).isDirectory() && !isLocked(log))
    .flatMap((log) =>
      keptAmong(readdirSync(log)).map(({ name, until }) => ({ path: join(log, name), until })),
    );
  for (const { path } of files.sort((a, b) => a.until - b.until)) {
    if (bytes <= 0) return;
    bytes -= statSync(path).size;
    rmSync(path, { force: true });
  }
}
