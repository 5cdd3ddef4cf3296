// CPU figures for this process's threads, from Linux's scheduler. Unlike wall time, they do not grow on a busy machine.
import { readdirSync, readFileSync } from 'node:fs';

function scheduleOf(thread: number | string): { ranMs: number; waitedMs: number } | undefined {
  try {
    const [ran = 0, waited = 0] = readFileSync(`/proc/self/task/${thread}/schedstat`, 'latin1').split(' ');
    return +ran > 0 ? { ranMs: +ran / 1e6, waitedMs: +waited / 1e6 } : undefined;
  } catch {
    return undefined;
  }
}

/** The main thread's CPU time so far, or `undefined` if the system does not report it. */
export function mainThreadCpuMs(): number | undefined {
  return scheduleOf(process.pid)?.ranMs;
}

/** How long all threads together have waited for a core so far, or 0 if the system does not report it. */
export function waitedForCoresMs(): number {
  if (!scheduleOf(process.pid)) return 0;
  return readdirSync('/proc/self/task').reduce((sum, id) => sum + (scheduleOf(id)?.waitedMs ?? 0), 0);
}
