import { setMaxListeners } from 'node:events';
import type { LogProgress } from '../../src/worker/selection/watched-tasks.js';
import type { TaskHost } from '../../src/runtime/host.js';
import { captureOutput, createLocalTask, localHost, localSpecs } from '../../src/runtime/local-wiring.js';
import { OperatorTask } from '../../src/runtime/operator-task.js';
import { type OutputChannel, Tuple } from '../../src/runtime/tuple.js';
import { type TaskSpec, wire } from '../../src/runtime/wiring.js';
import type { Topology } from '../../src/api/graph.js';
import { NO_KEY } from '../../src/api/keys.js';
import { standInContext } from '../../src/api/stand-in-context.js';

interface Ends {
  onResult: (tuple: Tuple) => void;
  onFailure: (error: unknown) => void;
}

/** Every task of a topology that is one line of steps, in this process. Input waits in memory, in place of a log. */
export class Chain implements LogProgress {
  highWaterMark = 0;
  readonly operators = new Map<OperatorTask, TaskSpec>();
  private readonly life = new AbortController();
  private source!: { meter: TaskHost['meter']; input: OutputChannel };

  constructor(
    private readonly topology: Topology,
    private readonly ends: Ends,
  ) {
    setMaxListeners(0, this.life.signal);
  }

  get reader(): { position: number } {
    return { position: this.source.meter.received };
  }

  /** `pins` holds an implementation for some of the steps. */
  async start(pins: Record<string, string>): Promise<void> {
    const steps = this.topology.steps.map((step) => ({ ...step, pinned: pins[step.name] }));
    const topology = { ...this.topology, steps };
    await wire(topology, localSpecs(topology), {
      signal: this.life.signal,
      hostFor: (spec) => this.hostFor(spec),
      createTask: (host, step, spec) => {
        const task = createLocalTask(topology, host, step);
        if (task instanceof OperatorTask) this.operators.set(task, spec);
        if (step.kind === 'source') this.source = { meter: task.meter, input: task.addInput(() => {}) };
        if (step.kind === 'sink') captureOutput(topology, step, task, this.ends.onResult);
        return task;
      },
    });
  }

  accept(value: unknown, at: number): void {
    this.source.input.send(new Tuple(value, NO_KEY, { log: 'bench', position: this.highWaterMark++, at }, 0));
  }

  stop(): void {
    this.life.abort();
  }

  private hostFor({ unit, instance }: TaskSpec): TaskHost {
    const { onFailure } = this.ends;
    return {
      ...localHost(),
      context: standInContext({ step: unit.step, instance, signal: this.life.signal, warn: onFailure }),
      reject: (_, reason) => Promise.resolve(onFailure(reason)),
      onFailure,
    };
  }
}
