import { startProfiling } from '../profiling/index.js';
import { ResourceMonitor } from '../resources/monitor.js';
import type { Selector, SelectorHost } from '../selector.js';
import { LiveSelector } from './live-selector.js';

/** Selection on this machine's own measurements. */
export function selectByMeasuring(host: SelectorHost): Selector {
  const { job, clock, logs, dataDir } = host;
  let monitor: ResourceMonitor | undefined;
  const warn = (message: string): void => host.notice({ kind: 'warning', message });
  return new LiveSelector({
    policy: job.selection,
    clock,
    logs,
    sample: () => (monitor ??= new ResourceMonitor()).sample(),
    profile: (signal) =>
      startProfiling({ bundle: job.bundle, dataDir, deviceType: host.resources.deviceType(), warn, signal }),
    limits: () => host.settings(),
    notice: (notice) => host.notice(notice),
  });
}
