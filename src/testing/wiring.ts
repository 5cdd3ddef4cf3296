import { Partitioner } from '../runtime/partitioner.js';
import type { Task } from '../runtime/task.js';
import type { OutputChannel } from '../runtime/tuple.js';
import type { Step, Topology } from '../api/graph.js';

export interface Wiring {
  createTask(step: Step): Promise<Task>;
  /** Told when a source's task has all the input that it should queue, and when it has room again. */
  onPressure?(full: boolean): void;
  /** Puts something on the edge between two steps. */
  intercept?(from: string, to: string, inlet: OutputChannel): OutputChannel;
}

/** Runs a topology in this process, with one task for each step. `entrances` lead into its sources' tasks. */
export async function wire(
  topology: Topology,
  wiring: Wiring,
): Promise<{ tasks: Map<string, Task>; entrances: Map<string, OutputChannel> }> {
  const [tasks, entrances] = [new Map<string, Task>(), new Map<string, OutputChannel>()];
  for (const step of topology.steps) {
    const task = await wiring.createTask(step);
    tasks.set(step.name, task);
    if (step.kind === 'source')
      entrances.set(
        step.name,
        task.addInput((full) => wiring.onPressure?.(full)),
      );
    step.inputs.forEach(({ from }, index) => {
      const sender = tasks.get(from)!;
      const inlet = task.addInput(sender.onPressure);
      sender.addOutput(
        new Partitioner(topology, step, index, [wiring.intercept?.(from, step.name, inlet) ?? inlet]),
      );
    });
  }
  return { tasks, entrances };
}
