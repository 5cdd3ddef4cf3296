import { isStatelessAfter, type OperatorStep, type Topology } from '../api/graph.js';
import type { TaskHost } from './host.js';
import { JoinTask } from './join/join-task.js';
import { OperatorTask } from './operator-task.js';

export function createOperatorTask(
  host: TaskHost,
  topology: Topology,
  step: OperatorStep,
  parallelism?: number,
): OperatorTask {
  return step.operator.join
    ? new JoinTask(host, topology, step, parallelism)
    : new OperatorTask(host, step, isStatelessAfter(topology, step), parallelism);
}
