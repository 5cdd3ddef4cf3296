// The machine's cores and memory, from /proc where there is one.
import { fieldOf, type CoreTimes, type Host } from './host.js';

export interface Cores {
  /** How many this process may be scheduled on. */
  count: number;
  /** By core number. Where affinity is unknown, these are all of the machine's. */
  times: Map<number, CoreTimes>;
}

/** Reads a list such as `0-3,8`. */
function affinityOf(host: Host): (core: number) => boolean {
  const list = /^Cpus_allowed_list:\s*(\S+)/m.exec(host.read('/proc/self/status') ?? '')?.[1];
  const ranges = list?.split(',').map((range) => range.split('-').map(Number)) ?? [];
  return (core) => ranges.some(([first = NaN, last = first]) => core >= first && core <= last);
}

export function readCores(host: Host): Cores {
  const isAllowed = affinityOf(host);
  const times = new Map<number, CoreTimes>();
  for (const [, core, counters] of (host.read('/proc/stat') ?? '').matchAll(/^cpu(\d+) +(.*)/gm)) {
    if (!isAllowed(Number(core))) continue;
    // The counters after these eight are for guests, whose time is in the first two already.
    const ticks = counters!.split(' ', 8).map(Number);
    const [, , , idle = 0, waitingForDisk = 0] = ticks;
    times.set(Number(core), { idle: idle + waitingForDisk, total: ticks.reduce((a, b) => a + b) });
  }
  if (times.size > 0) return { count: times.size, times };
  return { count: host.portable.usableCores(), times: new Map(host.portable.coreTimes().entries()) };
}

/** How many cores' worth was busy between two readings. */
export function busyBetween(before: Cores, after: Cores): number {
  let idle = 0;
  let total = 0;
  for (const [core, times] of after.times) {
    const earlier = before.times.get(core) ?? times;
    idle += times.idle - earlier.idle;
    total += times.total - earlier.total;
  }
  return total > 0 ? after.count * (1 - idle / total) : 0;
}

/** In bytes. Cache that the kernel can drop counts as available. */
export function readMemory(host: Host): { total: number; available: number } {
  const info = host.read('/proc/meminfo');
  const [total, available] = [fieldOf(info, 'MemTotal'), fieldOf(info, 'MemAvailable')];
  if (total !== undefined && available !== undefined)
    return { total: total * 1024, available: available * 1024 };
  const memory = host.portable.memory();
  // macOS fills its memory with cache and does not count that as free, so only this process's use is known.
  return host.platform === 'darwin' ? { ...memory, available: memory.total - host.rss() } : memory;
}
