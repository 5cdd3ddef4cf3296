import { setMaxListeners } from 'node:events';
import { Meter } from '../../src/platform/metrics/meter.js';
import type { LogProgress } from '../../src/worker/selection/locator.js';
import type { Wiring } from '../../src/worker/selection/watched-task.js';
import { systemClock } from '../../src/platform/clock.js';
import type { TaskHost } from '../../src/runtime/host.js';
import { loadFirstImplementation } from '../../src/runtime/implementations.js';
import { OperatorTask } from '../../src/runtime/operator-task.js';
import { Partitioner } from '../../src/runtime/partitioner.js';
import type { Task } from '../../src/runtime/task.js';
import { type OutputChannel, Tuple } from '../../src/runtime/tuple.js';
import { testContext } from '../../src/testing/context.js';
import { RelayTask } from '../../src/testing/relay-task.js';
import type { Step, Topology } from '../../src/api/graph.js';
import { NO_KEY } from '../../src/api/keys.js';
import { taskIdsOf } from '../../src/api/execution-graph.js';

interface Ends {
  onResult: (tuple: Tuple) => void;
  onFailure: (error: unknown) => void;
}

const idsOf = ({ name, kind, parallelism }: Step): string[] =>
  taskIdsOf({ id: name, step: name, kind, parallelism, inputs: [] });

const channel = (from: string, to: string) => ({ id: `${from}>${to}`, from, to, inputIndex: 0, window: 0 });

/** Every task of a topology that is one line of steps, in this process. Input waits in memory, in place of a log. */
export class Chain implements LogProgress {
  readable = 0;
  readonly operators = new Map<OperatorTask, Wiring>();
  private readonly life = new AbortController();
  private readonly head: Task;
  private readonly entrance: OutputChannel;

  constructor(
    private readonly topology: Topology,
    private readonly ends: Ends,
  ) {
    setMaxListeners(0, this.life.signal);
    this.head = new RelayTask(this.hostFor(topology.steps[0]!, 0));
    this.entrance = this.head.addInput(() => {});
  }

  get reader(): { position: number } {
    return { position: this.head.meter.received };
  }

  /** `pins` holds an implementation for some of the steps. */
  async start(pins: Record<string, string>): Promise<void> {
    const { topology, ends } = this;
    let senders = [this.head];
    for (const [index, step] of topology.steps.entries()) {
      if (step.kind === 'sink') {
        const exit: OutputChannel = { send: (item) => item instanceof Tuple && ends.onResult(item) };
        for (const sender of senders) sender.addOutput(new Partitioner(topology, step, 0, [exit]));
      }
      if (step.kind !== 'operator') continue;
      const pinned = { ...step, pinned: pins[step.name] };
      const implementation = await loadFirstImplementation(pinned, { warn: ends.onFailure });
      const [before, after] = [topology.steps[index - 1]!, topology.steps[index + 1]!];
      const tasks = idsOf(step).map((id, instance) => {
        const task = new OperatorTask(this.hostFor(step, instance), pinned, false);
        const channels = idsOf(after).map((to) => channel(id, to));
        const inputs = idsOf(before).map((from) => channel(from, id));
        this.operators.set(task, { id, inputs, outputs: [{ step: after.name, inputIndex: 0, channels }] });
        task.start(implementation);
        return task;
      });
      for (const sender of senders) {
        const inputs = tasks.map((task) => task.addInput(sender.onPressure));
        sender.addOutput(new Partitioner(topology, step, 0, inputs));
      }
      senders = tasks;
    }
  }

  accept(value: unknown, at: number): void {
    this.entrance.send(new Tuple(value, NO_KEY, { log: 'bench', position: this.readable++, at }, 0));
  }

  stop(): void {
    this.life.abort();
  }

  private hostFor({ name }: Step, instance: number): TaskHost {
    const { onFailure } = this.ends;
    return {
      clock: systemClock,
      meter: new Meter(),
      context: testContext({ step: name, instance, signal: this.life.signal, warn: onFailure }),
      reject: (_, reason) => Promise.resolve(onFailure(reason)),
      onSnapshot: () => {},
      onChange: () => {},
      onFailure,
    };
  }
}
