// The limits that containers and service managers set, in cgroup v1, v2 or a mix of both.
import { posix } from 'node:path';
import { fieldOf, type Host } from './host.js';

export interface CpuQuota {
  /** The folder of the group that sets the quota. */
  folder: string;
  cores: number;
  /** CPU time of all the group's processes so far. */
  usedMs: number | undefined;
}

export interface MemoryLimit {
  limit: number;
  /** Used by all the group's processes, less cache that the kernel can drop. */
  used: number;
}

interface Hierarchy {
  version: 1 | 2;
  /** This process's group, then each one above it: a limit on any of them applies. */
  groups: { path: string; folder: string }[];
}

/** Cgroup v1 writes "no limit" as a number near 2^63. */
const UNLIMITED = 2 ** 60;

const rowsOf = (text: string | undefined, separator: string): string[][] =>
  (text ?? '').split('\n').map((line) => line.split(separator));

function mountOf(host: Host, version: 1 | 2, controller: string) {
  const [, , , root, folder] =
    rowsOf(host.read('/proc/self/mountinfo'), ' ').find((fields) => {
      const [type, , options] = fields.slice(fields.indexOf('-') + 1);
      return version === 2
        ? type === 'cgroup2'
        : type === 'cgroup' && options?.split(',').includes(controller);
    }) ?? [];
  return root && folder ? { root, folder } : undefined;
}

function hierarchyOf(host: Host, controller: string): Hierarchy {
  const memberships = rowsOf(host.read('/proc/self/cgroup'), ':');
  const inV1 = memberships.find(([, controllers]) => controllers?.split(',').includes(controller));
  const version = inV1 ? 1 : 2;
  const own = (inV1 ?? memberships.find(([id]) => id === '0'))?.slice(2).join(':');
  const mount = mountOf(host, version, controller);
  if (!own || !mount) return { version, groups: [] };

  // A container sees only the part of the tree from the mount's root down.
  const below = posix.relative(mount.root, own).split('/').filter(Boolean);
  if (below[0] === '..') below.length = 0;
  const groups = Array.from({ length: below.length + 1 }, (_, up) => below.slice(0, below.length - up)).map(
    (parts) => ({
      path: posix.join(mount.root, ...parts),
      folder: posix.join(mount.folder, ...parts),
    }),
  );
  return { version, groups };
}

/** Finds the groups once, and reads their limits afresh each time, since those can change while we run. */
export class Cgroups {
  private readonly cpu: Hierarchy;
  private readonly cpuAccounts: Hierarchy;
  private readonly memory: Hierarchy;

  constructor(private readonly host: Host) {
    this.cpu = hierarchyOf(host, 'cpu');
    this.cpuAccounts = hierarchyOf(host, 'cpuacct');
    this.memory = hierarchyOf(host, 'memory');
  }

  cpuQuotas(): CpuQuota[] {
    return this.cpu.groups.flatMap(({ path, folder }) => {
      const [quota = NaN, period = NaN] =
        this.cpu.version === 2
          ? (this.host.read(`${folder}/cpu.max`)?.split(' ').map(Number) ?? [])
          : [this.numberIn(`${folder}/cpu.cfs_quota_us`), this.numberIn(`${folder}/cpu.cfs_period_us`)];
      return quota > 0 && period > 0
        ? [{ folder, cores: quota / period, usedMs: this.cpuUsedMs(path, folder) }]
        : [];
    });
  }

  memoryLimits(): MemoryLimit[] {
    const [limitFiles, usageFile, cacheField] =
      this.memory.version === 2
        ? [['memory.max', 'memory.high'], 'memory.current', 'inactive_file']
        : [['memory.limit_in_bytes'], 'memory.usage_in_bytes', 'total_inactive_file'];
    return this.memory.groups.flatMap(({ folder }) => {
      const limit = Math.min(...limitFiles.map((file) => this.numberIn(`${folder}/${file}`) ?? Infinity));
      if (limit >= UNLIMITED) return [];
      const cache = fieldOf(this.host.read(`${folder}/memory.stat`), cacheField) ?? 0;
      return [{ limit, used: (this.numberIn(`${folder}/${usageFile}`) ?? 0) - cache }];
    });
  }

  private cpuUsedMs(path: string, folder: string): number | undefined {
    if (this.cpu.version === 2) {
      const microseconds = fieldOf(this.host.read(`${folder}/cpu.stat`), 'usage_usec');
      return microseconds && microseconds / 1e3;
    }
    const account = this.cpuAccounts.groups.find((group) => group.path === path);
    const nanoseconds = account && this.numberIn(`${account.folder}/cpuacct.usage`);
    return nanoseconds && nanoseconds / 1e6;
  }

  private numberIn(path: string): number | undefined {
    const value = parseInt(this.host.read(path) ?? '', 10);
    return Number.isNaN(value) ? undefined : value;
  }
}
