import { describe, expect, it } from 'vitest';
import { ResourceMonitor } from '../../src/worker/resources/monitor.js';

const MIB = 2 ** 20;

/** A machine whose files, at each second, are `filesAt(second)`. We use 0.3 cores and 100 MiB. */
function machine(filesAt, model = 'Intel(R) Core(TM) i5-8250U CPU @ 1.60GHz', platform = 'linux') {
  let second = 0;
  const monitor = new ResourceMonitor({
    read: (path) => filesAt(second)[path],
    times: () => ({ wall: second * 1000, cpu: second * 300, mainThread: second * 200 }),
    rss: () => 100 * MIB,
    arch: 'x64',
    platform,
    cpuModel: () => model,
    portable: {
      coreTimes: () => [0, 1].map(() => ({ idle: second * 600, total: second * 1000 })),
      usableCores: () => 2,
      memory: () => ({ total: 1000 * MIB, available: 600 * MIB }),
    },
  });
  const sampleAfter = (seconds) => {
    second += seconds;
    return monitor.sample();
  };
  return { monitor, sampleAfter };
}

/** Four cores, busy 100%, 50%, 20% and 0% of the time. */
const linux = (second, allowed = '0-3') => ({
  '/proc/self/status': `Name:\tnode\nCpus_allowed:\tf\nCpus_allowed_list:\t${allowed}\n`,
  '/proc/stat': `cpu  1 1 1 1 1 1 1 1 0 0\n${[100, 50, 20, 0]
    .map(
      (busy, core) => `cpu${core} ${busy * second} 0 0 ${(100 - busy) * second} 0 0 0 0 ${busy * second} 0\n`,
    )
    .join('')}intr 5\n`,
  '/proc/meminfo': `MemTotal:  ${4000 * 1024} kB\nMemFree:  1024 kB\nMemAvailable:  ${3000 * 1024} kB\n`,
});

const cpu = (limit, others) => ({ limit, own: 0.3, others: expect.closeTo(others), mainThread: 0.2 });
const memory = (limit, others) => ({ limit: limit * MIB, own: 100 * MIB, others: others * MIB });

describe('ResourceMonitor', () => {
  it('tells other programs from this one', () => {
    expect(machine(linux).sampleAfter(1)).toEqual({ cpu: cpu(4, 1.4), memory: memory(4000, 900) });
  });

  it('counts only the cores that it may use', () => {
    expect(machine((second) => linux(second, '1,3-7')).sampleAfter(1).cpu).toEqual(cpu(2, 0.2));
  });

  it('follows cgroup v2 limits, also those of a group above', () => {
    const files = (second) => ({
      ...linux(second),
      '/proc/self/cgroup': '0::/iot.slice/freshet.service\n',
      '/proc/self/mountinfo': '30 23 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n',
      '/sys/fs/cgroup/iot.slice/freshet.service/cpu.max': 'max 100000\n',
      '/sys/fs/cgroup/iot.slice/freshet.service/memory.max': 'max\n',
      '/sys/fs/cgroup/iot.slice/cpu.max': '150000 100000\n',
      '/sys/fs/cgroup/iot.slice/cpu.stat': `usage_usec ${second * 700_000}\nuser_usec 1\n`,
      '/sys/fs/cgroup/iot.slice/memory.max': `${500 * MIB}\n`,
      '/sys/fs/cgroup/iot.slice/memory.current': `${450 * MIB}\n`,
      '/sys/fs/cgroup/iot.slice/memory.stat': `anon 5\ninactive_file ${200 * MIB}\n`,
    });
    expect(machine(files).sampleAfter(1)).toEqual({ cpu: cpu(1.5, 0.4), memory: memory(500, 150) });
  });

  const containerV1 = (quota, limit) => (second) => ({
    ...linux(second),
    '/proc/self/cgroup': '4:memory:/docker/abc\n3:cpuset:/\n2:cpu,cpuacct:/docker/abc\n0::/\n',
    '/proc/self/mountinfo': [
      '39 36 0:35 / /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset',
      '37 36 0:33 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct',
      '40 36 0:36 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory',
    ].join('\n'),
    '/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us': `${quota}\n`,
    '/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us': '100000\n',
    '/sys/fs/cgroup/cpu,cpuacct/cpuacct.usage': `${second * 4e8}\n`,
    '/sys/fs/cgroup/memory/memory.limit_in_bytes': `${limit}\n`,
    '/sys/fs/cgroup/memory/memory.usage_in_bytes': `${180 * MIB}\n`,
    '/sys/fs/cgroup/memory/memory.stat': `inactive_file 1\ntotal_inactive_file ${50 * MIB}\n`,
  });

  it('follows cgroup v1 limits inside a container', () => {
    const { monitor, sampleAfter } = machine(containerV1(50_000, 256 * MIB));
    expect(sampleAfter(1)).toEqual({ cpu: cpu(0.5, 0.1), memory: memory(256, 30) });
    expect(monitor.deviceType()).toBe('x64-intel-core-i5-8250u-1-60ghz-0.5c');
  });

  it('knows how cgroup v1 writes "no limit"', () => {
    expect(machine(containerV1(-1, '9223372036854771712')).sampleAfter(1)).toEqual(
      machine(linux).sampleAfter(1),
    );
  });

  it('works without /proc', () => {
    const { monitor, sampleAfter } = machine(() => ({}), '../');
    expect(sampleAfter(1)).toEqual({ cpu: cpu(2, 0.5), memory: memory(1000, 300) });
    expect(monitor.deviceType()).toBe('x64-unknown-2c');
  });

  it("does not take macOS's cache for other programs' memory", () => {
    expect(machine(() => ({}), 'Apple M1', 'darwin').sampleAfter(1).memory).toEqual(memory(1000, 0));
  });

  it('repeats its figures when asked again at once', () => {
    const { sampleAfter } = machine(linux);
    expect(sampleAfter(1)).toEqual(sampleAfter(0));
  });

  it('reads this machine', () => {
    const monitor = new ResourceMonitor();
    const sample = monitor.sample();
    expect(sample.cpu.limit).toBeGreaterThan(0);
    expect(sample.memory.limit).toBeGreaterThan(sample.memory.own);
    expect(monitor.deviceType()).toMatch(/^[\w.-]+c$/);
  });
});
