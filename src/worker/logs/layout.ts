// Where a data directory keeps logs. A log's folder is JOB/logs/KIND-ID, and JOB is:
// - DIR/NAME for a run's local nodes, which share it so that a log is found however many of them there are next time;
// - DIR/node/topologies/NAME for a remote node.
import { existsSync, readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { isLocked } from '../../platform/lock.js';
import type { LogName } from '../../protocol/membership.js';
import { keptAmong } from '../../log/history.js';
import { prefixFor } from '../../api/simulated.js';

export const namesIn = (folder: string): string[] => (existsSync(folder) ? readdirSync(folder) : []);

export const jobFolder = (dataDir: string, jobName: string, isRemote: boolean): string =>
  isRemote ? join(dataDir, 'node', 'topologies', jobName) : join(dataDir, jobName);

/** Both folders that a job may have. */
export const jobFolders = (dataDir: string, jobName: string): string[] =>
  [false, true].map((isRemote) => jobFolder(dataDir, jobName, isRemote));

/** The two kinds hold different records, so a step that changes its kind starts another log. */
export const logPath = (folder: string, { kind, id }: LogName): string =>
  join(folder, 'logs', `${kind}-${id}`);

/** The logs in a job's folder. */
export function logsIn(folder: string, list = namesIn): LogName[] {
  return list(join(folder, 'logs')).flatMap((name) => {
    const [, kind, id] = /^(source|buffer)-(.+)$/.exec(name) ?? [];
    return id ? [{ kind, id } as LogName] : [];
  });
}

/** Deletes `bytes` of kept input, oldest first, from logs that no process has open. An open log frees its own space. */
export function trimClosedLogs(dataDir: string, bytes: number): void {
  if (bytes <= 0) return;
  const files = [false, true]
    .flatMap((simulated) => jobFolders(dataDir, prefixFor(simulated)))
    .flatMap((parent) => namesIn(parent).map((name) => join(parent, name)))
    .flatMap((folder) => logsIn(folder).map((log) => logPath(folder, log)))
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
