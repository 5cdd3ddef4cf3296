// What this process may use, what it does use, and what other programs take from that.
import type { ResourceSample } from '../../selection/observation.js';
import { Cgroups, type CpuQuota } from './cgroups.js';
import { systemHost, type Host } from './host.js';
import { busyBetween, readCores, readMemory, type Cores } from './machine.js';

interface CpuReading {
  times: ReturnType<Host['times']>;
  cores: Cores;
  quotas: CpuQuota[];
}

/** The kernel counts in ticks of 10 ms, so a shorter span would be mostly rounding. */
const MIN_SPAN_MS = 50;

const clamp = (value: number, max: number): number => Math.max(0, Math.min(max, value));
const cpuLimitOf = ({ cores, quotas }: CpuReading): number =>
  Math.min(cores.count, ...quotas.map((quota) => quota.cores));

function cpuBetween(before: CpuReading, after: CpuReading): ResourceSample['cpu'] {
  const span = after.times.wall - before.times.wall;
  const own = (after.times.cpu - before.times.cpu) / span;
  const freeInQuotas = after.quotas.map(({ folder, cores, usedMs }) => {
    const earlierMs = before.quotas.find((quota) => quota.folder === folder)?.usedMs;
    return cores - (usedMs === undefined || earlierMs === undefined ? own : (usedMs - earlierMs) / span);
  });
  const free = Math.min(after.cores.count - busyBetween(before.cores, after.cores), ...freeInQuotas);
  const limit = cpuLimitOf(after);
  const mainThread = clamp((after.times.mainThread - before.times.mainThread) / span, 1);
  const [ranBefore, ran] = [before.times.mainThreadCpu, after.times.mainThreadCpu];
  const running = ran && ranBefore ? { mainThreadRunning: clamp((ran - ranBefore) / span, 1) } : {};
  return { limit, own, others: clamp(limit - own - free, limit), mainThread, ...running };
}

export class ResourceMonitor {
  private readonly cgroups: Cgroups;
  private last: CpuReading;
  private cpu: ResourceSample['cpu'];

  constructor(private readonly host: Host = systemHost) {
    this.cgroups = new Cgroups(host);
    this.last = this.readCpu();
    this.cpu = { limit: cpuLimitOf(this.last), own: 0, others: 0, mainThread: 0 };
  }

  /** Within `MIN_SPAN_MS` of the previous sample, the CPU figures are repeated. */
  sample(): ResourceSample {
    const reading = this.readCpu();
    if (reading.times.wall - this.last.times.wall >= MIN_SPAN_MS) {
      this.cpu = cpuBetween(this.last, reading);
      this.last = reading;
    }
    return { cpu: this.cpu, memory: this.readMemory() };
  }

  /** Names machines that can share profiles, such as `arm64-cortex-a72-4c`. It is safe as a file name. */
  deviceType(): string {
    const words = this.host
      .cpuModel()
      .toLowerCase()
      .replace(/\((r|tm)\)|\b(cpu|processor)\b/g, ' ')
      .match(/[a-z0-9]+/g);
    const cores = Number(cpuLimitOf(this.last).toFixed(2));
    return `${this.host.arch}-${words?.join('-').slice(0, 64) ?? 'unknown'}-${cores}c`;
  }

  private readCpu(): CpuReading {
    return { times: this.host.times(), cores: readCores(this.host), quotas: this.cgroups.cpuQuotas() };
  }

  private readMemory(): ResourceSample['memory'] {
    const machine = readMemory(this.host);
    const groups = this.cgroups.memoryLimits();
    const limit = Math.min(machine.total, ...groups.map((group) => group.limit));
    const free = Math.min(machine.available, ...groups.map((group) => group.limit - group.used));
    const own = this.host.rss();
    return { limit, own, others: clamp(limit - own - free, limit) };
  }
}
