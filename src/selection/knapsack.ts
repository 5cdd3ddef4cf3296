// States a node's current choice of implementations as an MMKP.
import { sum } from '../platform/collections.js';
import { solveMmkp } from './mmkp.js';
import { type Price, type PricedTask, type Resource, type Use } from './pricing.js';
import type { TaskChoices } from './problem.js';

const TIME_LIMIT_MS = 15;
/** Hysteresis: a switch must reduce its task's latency by this much, and by as much CPU time as it adds. */
const MIN_GAIN = { share: 0.08, ms: 0.5 };
/** Added to every rate, so that an idle task also gets its best implementation. */
const LEAST_RATE = 0.01;

export interface Outcome {
  fits: boolean;
  /** The tasks that would change. */
  changes: { task: PricedTask; to: Price }[];
}

const optionsOf = (task: PricedTask): Price[] => [task.current, ...task.alternatives];
const leastUse = (task: PricedTask, resource: Resource): number =>
  Math.min(...optionsOf(task).map(({ use }) => use[resource]!));

function atPeak(price: Price): Price {
  const { use, peak } = price;
  return { ...price, use: { ...use, cpu: use.cpu * peak, mainThread: use.mainThread * peak } };
}

export class Knapsack {
  private readonly resources: Resource[];

  constructor(
    private readonly tasks: readonly PricedTask[],
    /** With the choices now in use. */
    readonly use: Use,
    readonly limits: Use,
    private readonly now: () => number,
  ) {
    this.resources = Object.keys(limits) as Resource[];
  }

  withLimits(limits: Partial<Use>): Knapsack {
    return new Knapsack(this.tasks, this.use, Object.assign({ ...this.limits }, limits), this.now);
  }

  /** The least that any choice uses. */
  leastOf(resource: Resource): number {
    return Math.max(0, this.use[resource]! - this.sparable(resource));
  }

  /** The same, with every implementation at the highest cost that it has lately shown. */
  atPeak(): Knapsack {
    const tasks = this.tasks.map((task) => ({
      ...task,
      current: atPeak(task.current),
      alternatives: task.alternatives.map(atPeak),
    }));
    const use = { ...this.use };
    for (const resource of ['cpu', 'mainThread'] as const) {
      use[resource] += sum(tasks, ({ current }) => current.use[resource]) - this.usedByTasks(resource);
    }
    return new Knapsack(tasks, use, this.limits, this.now);
  }

  /** No choice brings memory under its limit. */
  get lacksMemory(): boolean {
    return this.leastOf('ram') > this.limits.ram;
  }

  /** Memory, if it is over its limit and some can be spared. Otherwise, whatever else is furthest over. */
  get overLimit(): { resource: Resource; load: number } | undefined {
    const shortOfMemory = this.use.ram > this.limits.ram && this.sparable('ram') > 0;
    return this.resources
      .filter((resource) => (resource === 'ram') === shortOfMemory)
      .map((resource) => ({ resource, load: this.use[resource]! / this.limits[resource]! }))
      .filter(({ load }) => load > 1)
      .sort((a, b) => b.load - a.load)[0];
  }

  /** The least latency within `limitOf` each resource. */
  solve(limitOf: (resource: Resource, limit: number) => number, minGain = MIN_GAIN.share): Outcome {
    const choosers = this.tasks.filter(({ alternatives }) => alternatives.length > 0);
    const limits = new Map<string, number>();
    const fixed = new Map<string, number>();
    for (const resource of this.resources) {
      const [limit, least] = [limitOf(resource, this.limits[resource]!), this.leastOf(resource)];
      // Only the memory that choices can change is counted, so that a shortage which no choice cures does not hide one of CPU.
      if (resource === 'ram') limits.set(resource, Math.max(0, Math.round(limit - least)) + 0.5);
      else limits.set(resource, limit * (1 + 1e-9));
      if (resource !== 'ram') fixed.set(resource, least);
    }
    const tasks = [
      ...choosers.map((task) => asTask(task, this.resources, minGain)),
      { id: '', options: [{ id: '', latency: 0, use: fixed }] },
    ];
    const { feasible, choice } = solveMmkp({ limits, tasks }, { timeLimitMs: TIME_LIMIT_MS, now: this.now });
    const changes = choosers.flatMap((task) => {
      const to = task.alternatives.find(({ name }) => name === choice.get(task.id));
      return to ? { task, to } : [];
    });
    return { fits: feasible, changes };
  }

  /** The largest ratio of use to limit after these changes, apart from memory. */
  loadAfter({ changes }: Outcome): number {
    const loadOf = (resource: Resource): number =>
      (this.use[resource]! +
        sum(changes, ({ task, to }) => to.use[resource]! - task.current.use[resource]!)) /
      this.limits[resource]!;
    return Math.max(...this.resources.filter((resource) => resource !== 'ram').map(loadOf));
  }

  private usedByTasks(resource: Resource): number {
    return sum(this.tasks, ({ current }) => current.use[resource]!);
  }

  private sparable(resource: Resource): number {
    return sum(this.tasks, (task) => task.current.use[resource]! - leastUse(task, resource));
  }
}

/** Latency is weighted by rate, so the total is the mean over tuples. Use is counted from the task's least. */
function asTask(task: PricedTask, resources: readonly Resource[], minGain: number): TaskChoices {
  const { current, rate } = task;
  function switchingMs(to: Price): number {
    if (to === current) return 0;
    const share = minGain * (current.latencyMs - current.penaltyMs);
    // A lower penalty is stated by the user and not measured, so it needs no further margin.
    if (to.penaltyMs < current.penaltyMs) return share;
    return Math.max(share, to.cpuMs - current.cpuMs) + MIN_GAIN.ms;
  }
  const options = optionsOf(task).map((price) => ({
    id: price.name,
    latency: (rate + LEAST_RATE) * (price.latencyMs + switchingMs(price)),
    use: new Map(resources.map((resource) => [resource, price.use[resource]! - leastUse(task, resource)])),
  }));
  return { id: task.id, options };
}
