import type { OperatorFunction } from 'rxjs';
import type { OperatorTask } from '../runtime/operator-task.js';
import { topology as defineTopology } from '../api/builder.js';
import type { Topology } from '../api/graph.js';
import { inspectSteps, uninspected, withFindings } from '../api/inspect.js';
import { defineSink, defineSource, type Operator } from '../api/parts.js';
import { LocalRun, type LocalRunOptions, type Rejected } from './local-run.js';

/** What both harnesses offer. Each call resolves when all that it caused has been handled. */
class Harness {
  constructor(protected readonly run: LocalRun) {}

  get now(): number {
    return this.run.now;
  }

  get rejected(): Rejected[] {
    return this.run.rejected;
  }

  get warnings(): string[] {
    return this.run.warnings;
  }

  /** How many tuples were dropped, by reason. */
  get drops(): Record<string, number> {
    const total = new Map<string, number>();
    for (const { drops } of this.run.meters.values()) {
      for (const [reason, count] of drops) total.set(reason, (total.get(reason) ?? 0) + count);
    }
    return Object.fromEntries(total);
  }

  /** Moves time on, and fires the timers that fall due. */
  advance(ms: number): Promise<void> {
    this.run.now += ms;
    return this.run.settle();
  }

  /** Throws every task away, and builds it again from its serialised state: at once, or as a new run after `downMs`. */
  async restart(downMs = 0): Promise<void> {
    await this.run.settle();
    if (downMs > 0) this.run.startedAt = this.run.now += downMs;
    await this.run.start();
  }

  close(): Promise<void> {
    return Promise.resolve(this.run.stop());
  }

  protected outputOf(sink: string): unknown[] {
    const deliveries = this.run.deliveries.get(sink);
    if (deliveries) return deliveries.map(({ value }) => value);
    throw new Error(`there is no sink "${sink}", only ${[...this.run.deliveries.keys()].join(', ')}`);
  }

  protected pushTo(source: string, values: unknown[]): Promise<void> {
    for (const value of values) this.run.push(source, value);
    return this.run.settle();
  }
}

export class TopologyHarness extends Harness {
  constructor(
    run: LocalRun,
    private readonly topology: Topology,
  ) {
    super(run);
  }

  push(source: string, ...values: unknown[]): Promise<void> {
    return this.pushTo(source, values);
  }

  /** Offers an MQTT message to every source. A payload that is not text or bytes is sent as JSON. */
  publish(topic: string, payload: unknown): Promise<void> {
    const text = typeof payload === 'string' ? payload : undefined;
    const bytes = payload instanceof Uint8Array ? payload : Buffer.from(text ?? JSON.stringify(payload));
    for (const step of this.topology.steps) {
      const value = step.kind === 'source' ? step.source.fromMessage?.({ topic, payload: bytes }) : undefined;
      if (value !== undefined) this.run.push(step.name, value);
    }
    return this.run.settle();
  }

  /** Everything that has reached a sink. */
  output<T = unknown>(sink: string): T[] {
    return this.outputOf(sink) as T[];
  }
}

export class OperatorHarness<I, O> extends Harness {
  get output(): O[] {
    return this.outputOf('output') as O[];
  }

  push(...values: I[]): Promise<void> {
    return this.pushTo('input', values);
  }

  async switchTo(implementation: string): Promise<void> {
    const task = this.run.tasks.get('operator') as OperatorTask;
    const chosen = task.step.operator.implementations[implementation];
    if (!chosen) throw new Error(`there is no implementation "${implementation}"`);
    await chosen.load?.();
    await task.switchTo(implementation);
  }
}

export interface OperatorHarnessOptions<I> extends LocalRunOptions {
  keyBy?: (value: I) => string | number;
  /** The implementation to start with. */
  implementation?: string;
}

async function startRun(topology: Topology, options?: LocalRunOptions): Promise<LocalRun> {
  const run = new LocalRun(withFindings(topology, await inspectSteps(uninspected(topology))), options);
  await run.start();
  return run;
}

/** Runs a topology with no broker: its sources are not opened, and its sinks' input is captured. */
export async function testTopology(topology: Topology, options?: LocalRunOptions): Promise<TopologyHarness> {
  return new TopologyHarness(await startRun(topology, options), topology);
}

export async function testOperator<I, O>(
  operator: Operator<I, O> | OperatorFunction<I, O>,
  { keyBy, implementation, ...options }: OperatorHarnessOptions<I> = {},
): Promise<OperatorHarness<I, O>> {
  const topology = defineTopology('test', (t) => {
    const input = t.source('input', defineSource<I>('input', { open() {} }));
    (keyBy ? input.keyBy(keyBy) : input)
      .pipe('operator', operator, { implementation })
      .sink('output', defineSink<O>('output', { open: () => ({ write: () => Promise.resolve() }) }));
  });
  return new OperatorHarness(await startRun(topology, options));
}
