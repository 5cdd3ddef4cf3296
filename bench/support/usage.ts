// What processes use, as Linux counts it.
import { readFileSync } from 'node:fs';

const MS_PER_TICK = 10;

export interface Usage {
  cpuMs: number;
  /** Percent of one core. */
  cpuShare: number;
  /** The PSS at the end, summed over the processes. */
  memoryMb: number;
}

const sum = (pids: readonly number[], of: (pid: number) => number): number =>
  [...new Set(pids)].reduce((total, pid) => total + of(pid), 0);

/** Empty if the process has ended, as a short-lived child may at any moment. */
function readProc(pid: number, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, 'utf8');
  } catch (error) {
    if (['ENOENT', 'ESRCH'].includes((error as NodeJS.ErrnoException).code!)) return '';
    throw error;
  }
}

/** Includes the time of the children that have ended. */
function cpuMsOf(pid: number): number {
  const fields = readProc(pid, 'stat').split(') ').at(-1)!.split(' ');
  return fields.slice(11, 15).reduce((ticks, field) => ticks + Number(field), 0) * MS_PER_TICK;
}

/** A process's resident memory: all of it, its anonymous part, or its peak. */
export function memoryMbOf(pid: number, field: 'VmRSS' | 'RssAnon' | 'VmHWM'): number {
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  return Number(new RegExp(`${field}:\\s*(\\d+)`).exec(status)![1]) / 1_024;
}

/** A process and its descendants. */
export function processTreeOf(pid: number): number[] {
  const children = readProc(pid, `task/${pid}/children`).split(' ').filter(Boolean);
  return [pid, ...children.flatMap((child) => processTreeOf(Number(child)))];
}

function rollupMbOf(pids: readonly number[], field: 'Pss' | 'Anonymous'): number {
  const line = new RegExp(`^${field}:\\s*(\\d+)`, 'm');
  return sum(pids, (pid) => Number(line.exec(readProc(pid, 'smaps_rollup'))?.[1] ?? 0)) / 1_024;
}

/** The processes' PSS, in which a page that several processes share is divided among them. */
export const proportionalMbOf = (pids: readonly number[]): number => rollupMbOf(pids, 'Pss');

/** The processes' memory without mapped files, which the system can take back. */
export const anonymousMbOf = (pids: readonly number[]): number => rollupMbOf(pids, 'Anonymous');

/** Returns a function that gives what the processes and their descendants, even later ones, have used since. */
export function watchUsage(pids: readonly number[]): () => Usage {
  const all = (): number[] => pids.flatMap(processTreeOf);
  const [cpuBefore, start] = [sum(all(), cpuMsOf), performance.now()];
  return () => {
    const cpuMs = sum(all(), cpuMsOf) - cpuBefore;
    return {
      cpuMs,
      cpuShare: (100 * cpuMs) / (performance.now() - start),
      memoryMb: proportionalMbOf(all()),
    };
  };
}
