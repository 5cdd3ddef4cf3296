import { readFileSync } from 'node:fs';
import * as os from 'node:os';
import { performance } from 'node:perf_hooks';
import { mainThreadCpuMs } from '../../platform/threads.js';

/** Time that a core has spent since it started, in any one unit. */
export interface CoreTimes {
  idle: number;
  total: number;
}

/** Everything that the monitor reads of the machine, so that a test can replace it. */
export interface Host {
  /** A file of /proc or /sys, or `undefined` if it cannot be read. */
  read(path: string): string | undefined;
  /** Running totals in ms: the time, this process's CPU time, and the main thread's time not spent waiting. */
  times(): { wall: number; cpu: number; mainThread: number; mainThreadCpu?: number };
  rss(): number;
  arch: string;
  platform: NodeJS.Platform;
  cpuModel(): string;
  /** Fallbacks for a system that has no /proc. */
  portable: {
    coreTimes(): CoreTimes[];
    usableCores(): number;
    memory(): { total: number; available: number };
  };
}

export const systemHost: Host = {
  read(path) {
    try {
      return readFileSync(path, 'utf8');
    } catch {
      return undefined;
    }
  },
  times() {
    const { user, system } = process.cpuUsage();
    return {
      wall: performance.now(),
      cpu: (user + system) / 1000,
      mainThread: performance.eventLoopUtilization().active,
      mainThreadCpu: mainThreadCpuMs(),
    };
  },
  rss: () => process.memoryUsage.rss(),
  arch: process.arch,
  platform: process.platform,
  cpuModel: () => os.cpus()[0]?.model ?? '',
  portable: {
    coreTimes: () =>
      os.cpus().map(({ times: { user, nice, sys, irq, idle } }) => ({
        idle,
        total: user + nice + sys + irq + idle,
      })),
    usableCores: () => os.availableParallelism(),
    memory: () => ({ total: os.totalmem(), available: os.freemem() }),
  },
};

/** The number after `name` at the start of a line, as in /proc/meminfo and cgroups' statistics. */
export function fieldOf(text: string | undefined, name: string): number | undefined {
  const found = text && new RegExp(`^${name}:?\\s+(\\d+)`, 'm').exec(text);
  return found ? Number(found[1]) : undefined;
}
