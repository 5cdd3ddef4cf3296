import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Status } from '../../src/protocol/status.js';
import type { RunProcess } from '../../test/support/run.js';
import { anonymousMbOf, processTreeOf } from '../support/usage.js';

export interface Sample {
  minute: number;
  status: Status;
  /** The anonymous memory of the run and its nodes together. */
  memoryMb: number;
  logsMb: number;
  checkpointsMb: number;
  /** What the topology has stored as its output. */
  archivesMb: number;
}

function megabytesIn(path: string): number {
  // Logs and checkpoints are deleted while they are being counted.
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats?.isDirectory()) return (stats?.size ?? 0) / 2 ** 20;
  return readdirSync(path).reduce((sum, name) => sum + megabytesIn(join(path, name)), 0);
}

export async function sampleOf(run: RunProcess, minute: number): Promise<Sample> {
  const status = await run.status();
  return {
    minute,
    status,
    memoryMb: anonymousMbOf(processTreeOf(run.pid)),
    logsMb: megabytesIn(join(run.dataDir, status.topology, 'logs')),
    checkpointsMb: megabytesIn(join(run.dataDir, status.topology, 'state')),
    archivesMb: megabytesIn(join(run.dataDir, 'stores')),
  };
}
