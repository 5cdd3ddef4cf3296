import { defineSink, defineSource, topology } from 'freshet';
import { testContext } from 'freshet/testing';
import { setMaxListeners } from 'node:events';
import { systemClock } from '../../../src/platform/clock.js';
import { captureOutput, createLocalTask, localHost, localSpecs } from '../../../src/runtime/local-wiring.js';
import { createOperatorTask } from '../../../src/runtime/create-operator-task.js';
import { Tuple } from '../../../src/runtime/tuple.js';
import { wire } from '../../../src/runtime/wiring.js';
import { NO_KEY } from '../../../src/api/keys.js';
import { liveChunks } from '../../../src/api/snapshot.js';

/** A topology with the sources `left` and `right`, and the sink `out` after whatever `build` gives. */
export const twoSources = (build) =>
  topology('test', (t) => {
    const [left, right] = ['left', 'right'].map((name) => t.source(name, defineSource(name, { open() {} })));
    build(left, right).sink('out', defineSink('out', { open() {} }));
  });

export const byKey = (stream) => stream.keyBy(({ key }) => key);

/** Real tasks whose sources are fed one item at a time, each at its own pace. The step `step` can be rescaled. */
export class Rig {
  results = [];
  rejected = [];
  /** Results that came behind a watermark that had passed them. */
  overdue = 0;
  tasks = [];
  private inputs = {};
  private chunks = [];
  private epoch = new AbortController();
  private onSnapshot;

  constructor(private readonly topology) {}

  /** Starts from the last checkpoint. `missingInputs` are those of `step`. */
  async start(parallelism = 1, missingInputs = undefined) {
    this.epoch.abort();
    const { signal } = (this.epoch = new AbortController());
    setMaxListeners(0, signal);
    this.tasks = [];
    const steps = this.topology.steps.map((step) => (step.name === 'step' ? { ...step, parallelism } : step));
    const scaled = { ...this.topology, steps };
    const specs = localSpecs(scaled);
    for (const { unit } of specs) if (unit.step === 'step') unit.missingInputs = missingInputs;
    await wire(scaled, specs, {
      signal,
      stateOf: ({ unit }) =>
        unit.step === 'step' ? { implementations: [], chunks: this.chunks } : undefined,
      hostFor: ({ unit, instance }) => ({
        ...localHost(),
        clock: { ...systemClock, now: () => 0 },
        context: testContext({ step: unit.step, instance, signal }),
        reject: async (_, reason, { tuple }) => void this.rejected.push({ reason, tuple }),
        onSnapshot: (_, { state }) => this.onSnapshot(state),
        onFailure: (error) => signal.throwIfAborted() ?? Promise.reject(error),
      }),
      createTask: (host, step) => {
        const isOperator = step.kind === 'operator';
        const task = isOperator
          ? createOperatorTask(host, scaled, step, step.parallelism)
          : createLocalTask(scaled, host, step);
        if (step.kind === 'source') this.inputs[step.name] = task.addInput(() => {});
        if (step.kind === 'sink') this.capture(scaled, step, task);
        this.tasks.push(task);
        return task;
      },
    });
    return this;
  }

  get step() {
    return this.tasks.filter(({ host }) => host.context.step === 'step');
  }

  /** `item` is a watermark, or `{ value, at, position }`. */
  send(source, item) {
    const { value, at, position = 0 } = item;
    this.inputs[source].send(
      'watermark' in item ? { ...item } : new Tuple(value, NO_KEY, { log: source, position, at }, 0),
    );
  }

  async idle() {
    while (this.tasks.some((task) => task.queued > 0 || task.isBehindWatermark || task.isHeld))
      await new Promise(setImmediate);
  }

  async checkpoint() {
    await this.idle();
    const states = [];
    await new Promise((resolve) => {
      this.onSnapshot = (state) => states.push(state) === this.tasks.length && resolve();
      for (const input of Object.values(this.inputs)) input.send({ barrier: 1, final: false });
    });
    this.chunks = liveChunks([...this.chunks, ...states.flatMap((state) => state?.chunks ?? [])]);
  }

  private capture(scaled, step, task) {
    captureOutput(scaled, step, task, ({ id, value, origin }) => {
      if (origin.at < task.watermark) this.overdue++;
      this.results.push({ id, value });
    });
  }
}
