import { performance } from 'node:perf_hooks';
import { mainThreadCpuMs, waitedForCoresMs } from '../../platform/threads.js';
import type { Profile } from '../../selection/profile.js';

export type Times = Pick<Profile, 'serviceMs' | 'cpuMs' | 'mainThreadMs'>;

function cpuSoFar(): { all: number; main: number } {
  const { user, system } = process.cpuUsage();
  return {
    all: (user + system) / 1_000,
    main: mainThreadCpuMs() ?? performance.eventLoopUtilization().active,
  };
}

/** Times work as it would go on an idle machine, even though other programs are starting beside it. */
export function startStopwatch(): (work: { wasAsync: boolean }) => Times {
  const waitedBefore = waitedForCoresMs();
  const before = cpuSoFar();
  const start = performance.now();
  return ({ wasAsync }) => {
    const wallMs = performance.now() - start;
    const after = cpuSoFar();
    const cpuMs = after.all - before.all;
    const mainThreadMs = Math.min(wallMs, cpuMs, after.main - before.main);
    // What other threads did meanwhile was the compiler's work, and not the operator's.
    if (!wasAsync) return { serviceMs: mainThreadMs, cpuMs: mainThreadMs, mainThreadMs };
    const unhinderedMs = wallMs - Math.max(0, waitedForCoresMs() - waitedBefore);
    return { serviceMs: Math.max(unhinderedMs, Math.min(wallMs, cpuMs)), cpuMs, mainThreadMs };
  };
}
