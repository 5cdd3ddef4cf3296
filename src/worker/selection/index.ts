import type { Costs } from '../../protocol/costs.js';
import type { Job } from '../../protocol/membership.js';
import type { OperatorTask } from '../../runtime/operator-task.js';
import type { TaskSpec } from '../../runtime/wiring.js';
import type { WorkerContext } from '../context.js';
import { startProfiling } from '../profiling/index.js';
import { ResourceMonitor } from '../resources/monitor.js';
import { LiveSelector } from './live-selector.js';
import type { LogProgress } from './watched-tasks.js';

/** Chooses the implementations of one job's tasks on a node. */
export interface Selector {
  /** No choice fits under the node's thresholds. */
  readonly overloaded: boolean;
  /** What the topology's steps cost on this type of device. */
  costs(): Promise<Costs>;
  /** Chooses for a running task, until the signal of its context aborts. */
  watch(task: OperatorTask, spec: TaskSpec): void;
  close(): void;
}

/** Selects by this machine's own measurements. `logs` are the job's open logs, by unit id. */
export function createSelector(
  { clock, dataDir, platform, coordinator }: WorkerContext,
  { bundle, selection }: Job,
  logs: ReadonlyMap<string, LogProgress>,
): Selector {
  let monitor: ResourceMonitor | undefined;
  const { notice, warn } = coordinator;
  return new LiveSelector({
    policy: selection,
    clock,
    logs,
    sample: () => (monitor ??= new ResourceMonitor()).sample(),
    profile: (signal) =>
      startProfiling({ bundle, dataDir, deviceType: platform.resources.deviceType(), warn, signal }),
    limits: () => coordinator.settings,
    notice,
  });
}
