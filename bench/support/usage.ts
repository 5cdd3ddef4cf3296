// What processes use, as Linux counts it.
import { readFileSync } from 'node:fs';

const MS_PER_TICK = 10;

export interface Usage {
  cpuMs: number;
  /** Percent of one core. */
  cpuShare: number;
  /** Resident at the end, summed over the processes. */
  memoryMb: number;
}

const sum = (pids: readonly number[], of: (pid: number) => number): number =>
  [...new Set(pids)].reduce((total, pid) => total + of(pid), 0);

function cpuMsOf(pid: number): number {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1)!.split(' ');
  return (Number(fields[11]) + Number(fields[12])) * MS_PER_TICK;
}

function residentMbOf(pid: number): number {
  return Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))![1]) / 1_024;
}

/** Returns a function that gives what the processes have used since. */
export function watchUsage(pids: readonly number[]): () => Usage {
  const [cpuBefore, start] = [sum(pids, cpuMsOf), performance.now()];
  return () => {
    const cpuMs = sum(pids, cpuMsOf) - cpuBefore;
    return {
      cpuMs,
      cpuShare: (100 * cpuMs) / (performance.now() - start),
      memoryMb: sum(pids, residentMbOf),
    };
  };
}
