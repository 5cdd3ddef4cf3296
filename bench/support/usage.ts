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

/** A process's resident memory: all of it, its anonymous part, or its peak. */
export function memoryMbOf(pid: number, field: 'VmRSS' | 'RssAnon' | 'VmHWM'): number {
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  return Number(new RegExp(`${field}:\\s*(\\d+)`).exec(status)![1]) / 1_024;
}

/** A process and its descendants. */
export function processTreeOf(pid: number): number[] {
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean);
  return [pid, ...children.flatMap((child) => processTreeOf(Number(child)))];
}

/** The processes' PSS, in which a page that several processes share is divided among them. */
export function proportionalMbOf(pids: readonly number[]): number {
  const kilobytesOf = (pid: number): number =>
    Number(/^Pss:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, 'utf8'))?.[1] ?? 0);
  return sum(pids, kilobytesOf) / 1_024;
}

/** Returns a function that gives what the processes have used since. */
export function watchUsage(pids: readonly number[]): () => Usage {
  const [cpuBefore, start] = [sum(pids, cpuMsOf), performance.now()];
  return () => {
    const cpuMs = sum(pids, cpuMsOf) - cpuBefore;
    return {
      cpuMs,
      cpuShare: (100 * cpuMs) / (performance.now() - start),
      memoryMb: sum(pids, (pid) => memoryMbOf(pid, 'VmRSS')),
    };
  };
}
