// Where a node's tasks meet the choice of their implementations.
import type { Clock } from '../platform/clock.js';
import type { Costs } from '../protocol/costs.js';
import type { Job, NodeSettings, Notice } from '../protocol/membership.js';
import type { TaskOrder } from '../protocol/regions.js';
import type { OperatorTask } from '../runtime/operator-task.js';
import type { Topology } from '../api/graph.js';
import type { StepLog } from './logs/step-log.js';
import type { ResourceMonitor } from './resources/monitor.js';

export interface SelectorHost {
  readonly topology: Topology;
  readonly job: Job;
  readonly dataDir: string;
  readonly clock: Clock;
  readonly resources: Pick<ResourceMonitor, 'sample' | 'deviceType'>;
  /** The sources and buffers on this node, by unit. */
  readonly logs: ReadonlyMap<string, StepLog>;
  settings(): NodeSettings;
  notice(notice: Notice): void;
}

/** One for each topology on a node. */
export interface Selector {
  /** No choice fits under the node's thresholds. */
  readonly overloaded: boolean;
  /** What the topology's steps cost on this type of device. */
  costs(): Promise<Costs>;
  /** A task has begun to run here, until its context's signal aborts. */
  watch(task: OperatorTask, order: TaskOrder): void;
  close(): void;
}
