// Decides which implementation each of a node's tasks should use. The name is the paper's. It downgrades quickly when a
// limit is exceeded, and upgrades only to a choice that stays well under every limit, even at its recent peak.
import { CpuAttribution } from './cpu-attribution.js';
import { Classifier } from './classifier.js';
import { Demand } from './demand.js';
import { Knapsack, type Outcome } from './knapsack.js';
import type { Observation, Switch } from './observation.js';
import { type PricedTask, priceTask, type Resource, type Use } from './pricing.js';
import type { Profiles } from './profile.js';

/** How often `review` is meant to be called. */
export const REVIEW_MS = 250;

/** How long a limit must be exceeded, or a gain be available, before the reasoner acts. */
const CONFIRM_MS = 450;
/** The pause between attempts while no choice fits. */
const RETRY_MS = 1_000;
/** The share of each limit that a downgrade aims for, and the share that an upgrade may fill. */
const DOWNGRADE_TARGET = 0.96;
const UPGRADE_TARGET = 0.93;
/** Where nothing fits, a switch must leave no more than this share of the load. */
const WORTHWHILE_RELIEF = 0.95;
const UPLINK_THRESHOLD = 0.95;
const SPARE_CORES_BELOW = 0.7;
/** An upgrade that is undone within `withinMs` at the same input rate has failed. After two failures, upgrades back off. */
const BACKOFF = { withinMs: 60_000, firstWaitMs: 4_000, maxWaitMs: 300_000, sameRate: 1.25 };

const NAMES: Record<Resource, string> = {
  cpu: 'CPU',
  mainThread: 'the main thread',
  ram: 'RAM',
  uplink: 'the uplink',
};

const figure = (value: number): number => Number(value.toPrecision(value < 100 ? 2 : 4));

export class Reasoner {
  /** No choice fits. */
  overloaded = false;
  private readonly classifier: Classifier;
  private readonly attribution = new CpuAttribution();
  private demands = new Map<string, Demand>();
  private lastAt: number | undefined;
  private overLimitSince: number | undefined;
  private gainSince: number | undefined;
  private retryAt = 0;
  private lastUpgrade = { at: -Infinity, rate: 0 };
  private backoff = { count: 0, rate: 0, waitUntil: 0 };

  constructor(
    profiles: Profiles,
    /** Bounds the solver's time. */
    private readonly monotonic: () => number,
  ) {
    this.classifier = new Classifier(profiles);
  }

  /** Takes in what has happened, and gives the switches to make. With `holding`, it only learns. */
  review(observation: Observation, { holding = false } = {}): Switch[] {
    const { now } = observation;
    const ms = now - (this.lastAt ?? now);
    this.lastAt = now;
    this.learn(observation, ms);
    if (ms <= 0 || holding) return [];

    const tasks = this.price(observation);
    const rate = tasks.reduce((sum, task) => sum + (task.alternatives.length ? task.rate : 0), 0);
    const knapsack = this.knapsackOf(tasks, observation);
    if (!knapsack.overLimit) {
      this.overLimitSince = undefined;
      this.overloaded = knapsack.lacksMemory;
      return this.upgrade(knapsack, now, rate);
    }
    this.gainSince = undefined;
    if (now - (this.overLimitSince ??= now) < CONFIRM_MS || now < this.retryAt) return [];
    return this.downgrade(knapsack, observation, rate);
  }

  private learn({ now, resources: { cpu }, tasks, work }: Observation, ms: number): void {
    this.demands = new Map(tasks.map(({ id }) => [id, this.demands.get(id) ?? new Demand()]));
    for (const task of tasks) this.demands.get(task.id)!.observe(task, now);
    if (ms <= 0) return;
    const hasSpareCores = cpu.own + cpu.others < SPARE_CORES_BELOW * cpu.limit;
    const { classifier } = this;
    classifier.age(ms);
    for (const cost of this.attribution.update(cpu, work, ms, classifier.expectation))
      classifier.learn(cost, hasSpareCores);
  }

  private price({ tasks, limits, resources: { cpu } }: Observation): PricedTask[] {
    // The chance that other programs are on every core. A fair scheduler then leaves at least half of one.
    const crowded = (this.attribution.background.others / cpu.limit) ** Math.max(1, cpu.limit);
    const context = { classifier: this.classifier, limits, slowdown: 1 / (1 - Math.min(0.5, crowded)) };
    return tasks.flatMap((task) => priceTask(task, this.demands.get(task.id)!, context) ?? []);
  }

  private knapsackOf(
    tasks: PricedTask[],
    { limits: set, resources: { cpu, memory } }: Observation,
  ): Knapsack {
    const { cpuThreshold, ramThreshold, uplinkMbps = Infinity, uplinks = 1 } = set;
    const { others, overhead, mainOverhead } = this.attribution.background;
    const use: Use = {
      cpu: others + overhead,
      mainThread: mainOverhead,
      ram: memory.own + memory.others,
      uplink: 0,
    };
    for (const { current, sentMbps } of tasks) {
      use.cpu += current.use.cpu;
      use.mainThread += current.use.mainThread;
      use.uplink += sentMbps;
    }
    const limits: Use = {
      cpu: (cpu.limit * cpuThreshold) / 100,
      mainThread: cpuThreshold / 100,
      ram: (memory.limit * ramThreshold) / 100,
      uplink: uplinkMbps * uplinks * UPLINK_THRESHOLD,
    };
    return new Knapsack(tasks, use, limits, this.monotonic);
  }

  private downgrade(knapsack: Knapsack, { now, limits: set }: Observation, rate: number): Switch[] {
    const overLimit = knapsack.overLimit!;
    const { limits, use } = knapsack;
    let outcome = knapsack.solve(
      (resource) => (resource === 'ram' ? 1 : DOWNGRADE_TARGET) * limits[resource],
    );
    if (!outcome.fits) outcome = knapsack.solve((resource) => limits[resource]);
    this.overloaded = !outcome.fits || knapsack.lacksMemory;
    if (!outcome.fits) {
      this.retryAt = now + RETRY_MS;
      if (overLimit.resource !== 'ram' && outcome.load > WORTHWHILE_RELIEF * overLimit.load) return [];
    }
    if (outcome.changes.length === 0) return [];
    this.overLimitSince = undefined;
    this.backOffIfUpgradeFailed(now, rate);

    const { resource } = overLimit;
    const { cpuThreshold, ramThreshold } = set;
    const threshold = {
      cpu: cpuThreshold,
      mainThread: cpuThreshold,
      ram: ramThreshold,
      uplink: 100 * UPLINK_THRESHOLD,
    };
    const percent = Math.ceil((threshold[resource] * use[resource]) / limits[resource]);
    const need = `the load needs ${percent}% of ${NAMES[resource]}, over the threshold of ${threshold[resource]}%`;
    return switchesOf(outcome, () =>
      this.overloaded ? `${need}; nothing fits, and this overloads least` : need,
    );
  }

  private upgrade(present: Knapsack, now: number, rate: number): Switch[] {
    const knapsack = present.atPeak();
    const { limits, use } = knapsack;
    const outcome = knapsack.solve((resource) => Math.max(UPGRADE_TARGET * limits[resource], use[resource]));
    if (rate * BACKOFF.sameRate < this.backoff.rate) this.backoff = { count: 0, rate: 0, waitUntil: 0 };
    const gain = outcome.changes.reduce(
      (sum, { task, to }) => sum + task.current.latencyMs - to.latencyMs,
      0,
    );
    if (!outcome.fits || gain <= 0) this.gainSince = undefined;
    else if (now - (this.gainSince ??= now) >= CONFIRM_MS && now >= this.backoff.waitUntil) {
      this.gainSince = undefined;
      this.lastUpgrade = { at: now, rate };
      return switchesOf(outcome, (from, to) =>
        to < from
          ? `there is room for it, and it takes ${figure(to)} ms against ${figure(from)}`
          : 'it makes room for another task',
      );
    }
    return [];
  }

  private backOffIfUpgradeFailed(now: number, rate: number): void {
    const { at, rate: rateThen } = this.lastUpgrade;
    this.lastUpgrade = { at: -Infinity, rate: 0 };
    if (now - at > BACKOFF.withinMs || rate > rateThen * BACKOFF.sameRate) return;
    const count = now - this.backoff.waitUntil > 2 * BACKOFF.maxWaitMs ? 1 : this.backoff.count + 1;
    const waitMs = count < 2 ? 0 : Math.min(BACKOFF.maxWaitMs, BACKOFF.firstWaitMs * 4 ** (count - 2));
    this.backoff = { count, rate, waitUntil: now + waitMs };
  }
}

function switchesOf({ changes }: Outcome, reasonFor: (fromMs: number, toMs: number) => string): Switch[] {
  return changes.map(({ task: { id, current }, to }) => ({
    task: id,
    from: current.name,
    to: to.name,
    reason: reasonFor(current.latencyMs, to.latencyMs),
  }));
}
