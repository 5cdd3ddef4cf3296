// The parts for wiring a whole topology in one process, with no logs and no links.
import { systemClock } from '../platform/clock.js';
import { Meter } from '../platform/metrics/meter.js';
import { taskId } from '../api/execution-graph.js';
import type { Step, Topology } from '../api/graph.js';
import type { TaskSnapshot } from '../api/snapshot.js';
import { createOperatorTask } from './create-operator-task.js';
import type { TaskHost } from './host.js';
import { Partitioner } from './partitioner.js';
import { Task } from './task.js';
import { type Item, Tuple } from './tuple.js';
import type { TaskSpec } from './wiring.js';

export const withSingleInstances = (topology: Topology): Topology => ({
  ...topology,
  steps: topology.steps.map((step) => ({ ...step, parallelism: 1 })),
});

/** A spec for each instance of each step, with a channel from every instance of each of its inputs. */
export function localSpecs({ steps }: Topology): TaskSpec[] {
  const byStep = new Map<string, TaskSpec[]>();
  for (const { name: step, parallelism, inputs } of steps) {
    const receivers = Array.from({ length: parallelism }, (_, instance): TaskSpec => {
      return {
        id: taskId({ id: step }, instance),
        unit: { step, parallelism },
        instance,
        inputs: [],
        outputs: [],
      };
    });
    for (const [inputIndex, { from }] of inputs.entries()) {
      for (const { id, outputs } of byStep.get(from)!) {
        const channels = receivers.map(({ id: to }) => ({
          id: `${id}>${to}<${inputIndex}`,
          from: id,
          to,
          inputIndex,
        }));
        channels.forEach((channel, instance) => receivers[instance]!.inputs.push(channel));
        outputs.push({ step, inputIndex, channels });
      }
    }
    byStep.set(step, receivers);
  }
  return [...byStep.values()].flat();
}

/** The defaults for a task that takes no checkpoints. */
export const localHost = (): Pick<TaskHost, 'clock' | 'meter' | 'onSnapshot' | 'onChange'> => ({
  clock: systemClock,
  meter: new Meter(),
  onSnapshot: () => {},
  onChange: () => {},
});

class PassThroughTask extends Task {
  protected process(tuple: Tuple): void {
    this.emit(tuple.value, tuple);
  }

  protected snapshot(): TaskSnapshot {
    return {};
  }
}

/** An operator gets its real task. Any other step gets a task that passes tuples on unchanged. */
export const createLocalTask = (topology: Topology, host: TaskHost, step: Step): Task =>
  step.kind === 'operator' ? createOperatorTask(host, topology, step) : new PassThroughTask(host);

/** Hands every tuple that the task of `step` emits to `onTuple`, with its key unchanged. */
export function captureOutput(
  topology: Topology,
  step: Step,
  task: Task,
  onTuple: (tuple: Tuple) => void,
): void {
  const send = (item: Item): void => void (item instanceof Tuple && onTuple(item));
  task.addOutput(new Partitioner(topology, { ...step, inputs: [{ from: step.name }] }, 0, [{ send }]));
}
