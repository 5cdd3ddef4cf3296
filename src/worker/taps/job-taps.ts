// What a node remembers of one job's tuples, for the dashboard. It is all in memory, and all bounded.
import type { Clock } from '../../platform/clock.js';
import { ensure } from '../../platform/collections.js';
import type { TapApi } from '../../protocol/taps.js';
import type { Tap } from '../../runtime/host.js';
import type { Tuple } from '../../runtime/tuple.js';
import { stepsFrom, type Topology } from '../../api/graph.js';
import { RecentTuples } from './recent-tuples.js';
import { isRecord } from './values.js';
import { ResultSeries } from './result-series.js';
import { SensorRegistry } from './sensor-registry.js';

/** Reading a user's value can throw, as from a getter. That must not fail the tuple, so such a value is left out. */
class StepTap implements Tap {
  readonly input: RecentTuples;
  readonly output: RecentTuples;

  constructor(
    clock: Clock,
    readonly results: ResultSeries | undefined,
    /** Given if sensors may first appear in this step's output. */
    private readonly sensors: SensorRegistry | undefined,
    private readonly isSource: boolean,
  ) {
    this.input = new RecentTuples(clock);
    this.output = new RecentTuples(clock);
  }

  onInput({ value, key, origin }: Tuple): void {
    try {
      this.input.offer(value, key, origin.at);
      this.results?.add(value, key, origin.at);
    } catch {
      // See above.
    }
  }

  onOutput(value: unknown, cause: Tuple): void {
    try {
      this.output.offer(value, cause.key, cause.origin.at);
      if (!this.sensors || !isRecord(value) || cause.isInternal) return;
      const sensor = newSensorIn(value, this.isSource ? undefined : cause.value);
      if (sensor !== undefined) this.sensors.record(sensor, value, cause.origin.at);
    } catch {
      // See above.
    }
  }
}

/** Whose `output` is, unless an earlier step has found that out. A message's record with no `sensor` is its topic's. */
function newSensorIn(output: Record<string, unknown>, input: unknown): string | undefined {
  if (isRecord(input) && typeof input.sensor === 'string') return undefined;
  if (typeof output.sensor === 'string') return output.sensor;
  const isParsed = isRecord(input) && input.payload !== undefined && output.payload === undefined;
  return isParsed && typeof input.topic === 'string' ? input.topic : undefined;
}

/** The steps behind one with state or timers. What they emit is computed, and does not show that a sensor spoke. */
function computedSteps(topology: Topology): Set<string> {
  const stateful = topology.steps.filter((step) => step.kind === 'operator' && step.operator.state);
  return new Set(
    stateful.flatMap(({ name }) =>
      stepsFrom(topology, name).flatMap((step) => (step.name === name ? [] : step.name)),
    ),
  );
}

export class JobTaps {
  private sensors = new SensorRegistry();
  /** By step, for the latest version. The sensors outlast a version. */
  private steps = new Map<string, StepTap>();
  private version: WeakRef<Topology> | undefined;

  constructor(private readonly clock: Clock) {}

  /** All of a step's tasks on this node share one tap. */
  tapOf(topology: Topology, name: string): Tap {
    if (this.version?.deref() !== topology)
      [this.version, this.steps] = [new WeakRef(topology), new Map<string, StepTap>()];
    return ensure(this.steps, name, () => {
      const { kind } = topology.steps.find((step) => step.name === name)!;
      const results = kind === 'sink' ? new ResultSeries() : undefined;
      const mayFindSensors = kind !== 'buffer' && !computedSteps(topology).has(name);
      return new StepTap(this.clock, results, mayFindSensors ? this.sensors : undefined, kind === 'source');
    });
  }

  clear(): void {
    [this.sensors, this.steps] = [new SensorRegistry(), new Map<string, StepTap>()];
  }

  readonly api: TapApi = {
    findSensors: (query) => this.sensors.find(query),
    readSensor: ({ name, fields }) => this.sensors.get(name, fields),
    readSamples: ({ step, limit }) => {
      const tap = this.steps.get(step);
      return { input: tap?.input.latest(limit) ?? [], output: tap?.output.latest(limit) ?? [] };
    },
    readResults: (query) => (this.steps.get(query.sink)?.results ?? new ResultSeries()).read(query),
  };
}
