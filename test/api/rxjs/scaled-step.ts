import { defineSink, defineSource, topology } from 'freshet';
import { testContext } from 'freshet/testing';
import { setMaxListeners } from 'node:events';
import { Meter } from '../../../src/platform/metrics/meter.js';
import { systemClock } from '../../../src/platform/clock.js';
import { OperatorTask } from '../../../src/runtime/operator-task.js';
import { Partitioner } from '../../../src/runtime/partitioner.js';
import { Tuple } from '../../../src/runtime/tuple.js';
import { inspectSteps, uninspected, withFindings } from '../../../src/api/inspect.js';
import { groupOf, ownerOf } from '../../../src/api/keys.js';
import { liveChunks } from '../../../src/api/snapshot.js';

/** The real tasks of one keyed step, whose number can change at a checkpoint. */
export class ScaledStep {
  results = [];
  private instances = [];
  private chunks = [];
  private position = 0;
  private epoch = new AbortController();
  private onSnapshot;

  private constructor(private readonly topology) {
    this.start(2);
  }

  static async of(operator) {
    const made = topology('test', (t) =>
      t
        .source('in', defineSource('none', { open() {} }))
        .pipe('step', operator)
        .sink('out', defineSink('none', { open() {} })),
    );
    return new ScaledStep(withFindings(made, await inspectSteps(uninspected(made))));
  }

  push(key, value, at) {
    const tuple = new Tuple(value, key, { log: 'in', position: this.position++, at }, 0);
    this.instances[ownerOf(groupOf(key), this.instances.length)].channel.send(tuple);
  }

  /** Checkpoints at `time`, and starts new tasks from that. */
  async restart(parallelism, time) {
    for (const { channel, task } of this.instances) {
      channel.send({ watermark: time });
      while (task.queued > 0 || task.isBehindWatermark) await new Promise(setImmediate);
      const { state } = await new Promise((resolve) => {
        this.onSnapshot = resolve;
        channel.send({ barrier: 1, final: true });
      });
      this.chunks = liveChunks([...this.chunks, ...(state?.chunks ?? [])]);
    }
    this.stop();
    this.start(parallelism);
  }

  stop() {
    this.epoch.abort();
  }

  private start(parallelism) {
    const [, step, sink] = this.topology.steps;
    const send = (item) => {
      if (item instanceof Tuple)
        this.results.push({ key: item.key, time: item.origin.at, value: item.value, id: item.id });
    };
    const fail = (problem) => {
      throw new Error(problem);
    };
    this.epoch = new AbortController();
    setMaxListeners(0, this.epoch.signal);
    this.instances = Array.from({ length: parallelism }, (_, instance) => {
      const host = {
        clock: systemClock,
        meter: new Meter(),
        context: testContext({ instance, signal: this.epoch.signal, warn: fail }),
        reject: (_, reason) => fail(reason),
        onSnapshot: (_, snapshot) => this.onSnapshot(snapshot),
        onChange() {},
        onFailure: fail,
      };
      const task = new OperatorTask(host, { ...step, parallelism }, false);
      task.start('rxjs', { implementations: ['rxjs'], chunks: this.chunks });
      task.addOutput(new Partitioner(this.topology, sink, 0, [{ send }]));
      return { task, channel: task.addInput(() => {}) };
    });
  }
}
