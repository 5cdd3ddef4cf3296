// What the verbs ask of a data directory's servers, where that takes more than one request.
import { pause, systemClock } from '../platform/clock.js';
import { lockHolder } from '../platform/lock.js';
import { findServer, getJson, nothingRunning, sendCommand } from '../server/client.js';
import { jobFoldersIn, pathIn, serverFolderOf } from '../server/job-folder.js';
import type { JobSummary } from '../server/job/status.js';
import { liveRunOf } from '../server/run-record.js';

const POLL_MS = 50;

/** The jobs of the live `serve`, and then those of each live `run`. `standby` says so if the server is one. */
export async function listLiveJobs(dataDir: string): Promise<{ jobs: JobSummary[]; standby?: string }> {
  const home = serverFolderOf(dataDir);
  const { pid, standby } = liveRunOf(home) ?? {};
  const runs = jobFoldersIn(dataDir).filter((job) => ![undefined, pid].includes(liveRunOf(job)?.pid));
  const servers = pid ? [home, ...runs] : runs;
  if (servers.length === 0) throw nothingRunning(dataDir);
  const lists = await Promise.all(servers.map((server) => getJson<JobSummary[]>(server, '/api/topologies')));
  return { jobs: lists.flat(), standby };
}

/** Resolves to the server's process id, once it has released the data directory. */
export async function shutDownServer(dataDir: string): Promise<number> {
  const server = findServer(dataDir);
  const { pid } = await sendCommand(server, 'shutdown', {});
  while (lockHolder(pathIn(server)) === pid) await pause(systemClock, POLL_MS);
  return pid;
}
