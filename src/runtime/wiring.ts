// Turns a list of task specs into running, connected tasks. A node, the test harness and a replay all build their
// tasks here, and differ only in the `Wiring` that they pass.
import { stepOf } from '../api/execution-graph.js';
import type { Step, Topology } from '../api/graph.js';
import type { RestoredState } from '../api/snapshot.js';
import type { TaskHost } from './host.js';
import { loadFirstImplementation } from './implementations.js';
import type { InputChannel } from './input-channel.js';
import { OperatorTask } from './operator-task.js';
import { hasOrderedInput } from './order.js';
import { Partitioner } from './partitioner.js';
import { SinkTask } from './sink-task.js';
import type { Task } from './task.js';
import type { OutputChannel } from './tuple.js';

/** A channel between two tasks, which `from` and `to` name by id. */
export interface ChannelSpec {
  id: string;
  from: string;
  to: string;
  inputIndex: number;
  /** Present if the other end is in another process. */
  peer?: unknown;
}

export interface TaskSpec {
  id: string;
  unit: { step: string; parallelism: number; missingInputs?: number[] };
  instance: number;
  /** The implementation to try first. */
  implementation?: string;
  inputs: ChannelSpec[];
  outputs: { step: string; inputIndex: number; channels: ChannelSpec[] }[];
}

export interface Wiring<Spec extends TaskSpec> {
  /** Once it aborts, no more tasks are created or started. */
  signal: AbortSignal;
  hostFor(spec: Spec): TaskHost;
  createTask(host: TaskHost, step: Step, spec: Spec): Task;
  stateOf?(spec: Spec): RestoredState | undefined;
  /** Opens a channel's receiving end. By default the sender is local, and is held while the receiver is full. */
  openInput?(channel: Spec['inputs'][number], receiver: Task, sender?: Task): InputChannel;
  /** Opens a channel's sending end. By default that is `input`, the receiving end, so a send is a direct call. */
  openOutput?(channel: Spec['inputs'][number], sender: Task, input?: InputChannel): OutputChannel;
  /** Gives the error to throw when an operator cannot restore its state or build its pipe. */
  startError?(step: Step, cause: unknown): Error;
}

/** `specs` must list each task after those that feed it. Gives `undefined` if `wiring.signal` aborts first. */
export async function wire<Spec extends TaskSpec>(
  topology: Topology,
  specs: readonly Spec[],
  wiring: Wiring<Spec>,
): Promise<{ sinksOpened: Promise<unknown> } | undefined> {
  const prepared = [];
  for (const spec of specs) {
    const step = stepOf(topology, spec.unit);
    const host = wiring.hostFor(spec);
    const restored = wiring.stateOf?.(spec);
    const choice = {
      preferred: spec.implementation,
      restored,
      warn: (text: string) => host.context.warn(text),
    };
    const implementation = step.kind === 'operator' ? await loadFirstImplementation(step, choice) : undefined;
    prepared.push({ spec, step, host, restored, implementation });
  }
  if (wiring.signal.aborted) return undefined;

  const tasks = new Map(prepared.map(({ spec, step, host }) => [spec, wiring.createTask(host, step, spec)]));
  connect(topology, tasks, wiring);
  for (const { spec, restored } of prepared) {
    const task = tasks.get(spec);
    if (task instanceof OperatorTask && restored?.spilled) await task.store!.fetch(restored);
  }
  if (wiring.signal.aborted) return undefined;

  const openings: Promise<void>[] = [];
  // Downstream first, since a pipe may emit as soon as it is built.
  for (const { spec, step, restored, implementation } of prepared.reverse()) {
    const task = tasks.get(spec);
    if (task instanceof SinkTask) openings.push(task.open());
    try {
      if (task instanceof OperatorTask) task.start(implementation!, restored);
    } catch (error) {
      throw wiring.startError?.(step, error) ?? error;
    }
  }
  return { sinksOpened: Promise.all(openings) };
}

function connect<Spec extends TaskSpec>(
  topology: Topology,
  tasks: Map<Spec, Task>,
  wiring: Wiring<Spec>,
): void {
  const tasksById = new Map([...tasks].map(([{ id }, task]) => [id, task]));
  const inputs = new Map<string, InputChannel>();
  for (const [spec, task] of tasks) {
    const step = stepOf(topology, spec.unit);
    for (const channel of spec.inputs) {
      const sender = tasksById.get(channel.from);
      const input = wiring.openInput?.(channel, task, sender) ?? task.addInput(sender!.onPressure);
      input.isShared = spec.unit.parallelism > 1 && !step.inputs[channel.inputIndex]!.broadcast;
      input.inputIndex = channel.inputIndex;
      inputs.set(channel.id, input);
    }
    task.describeInputs({
      isOrdered: hasOrderedInput(topology, step.name),
      missing: spec.unit.missingInputs ?? [],
    });
  }
  for (const [spec, task] of tasks) {
    for (const { step, inputIndex, channels } of spec.outputs) {
      const outputs = channels.map((channel) => {
        const input = inputs.get(channel.id);
        return wiring.openOutput?.(channel, task, input) ?? input!;
      });
      task.addOutput(new Partitioner(topology, stepOf(topology, { step }), inputIndex, outputs));
    }
  }
}
