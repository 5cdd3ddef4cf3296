// Decides which implementation each of a node's tasks should use. It gives way quickly and comes back with care:
// it leaves a choice that passes a limit, and returns only to one that stays well under, even at its recent worst.
import { Accounts } from './accounts.js';
import { Classifier } from './classifier.js';
import { Demand } from './demand.js';
import { Knapsack, type Outcome } from './knapsack.js';
import type { Observation, Switch } from './observation.js';
import { type PricedTask, priceTask, type Resource, type Use } from './pricing.js';
import type { Profiles } from './profile.js';

/** How often `review` is meant to be called. */
export const REVIEW_MS = 250;

/** How long a limit must be passed, or a gain be on offer, before it is acted on. */
const CONFIRM_MS = 450;
/** Between attempts while nothing fits. */
const RETRY_MS = 1_000;
/** The shares of each limit that giving way aims at, and that coming back may fill. */
const RELIEF = 0.96;
const RETURN = 0.93;
/** Where nothing fits, a switch must leave no more than this share of the load. */
const WORTHWHILE_RELIEF = 0.95;
const UPLINK_THRESHOLD = 0.95;
const CALM = 0.7;
/** A return that is undone this soon, with no more input, was a mistake. From the second, the next one waits. */
const REGRET = { withinMs: 60_000, firstWaitMs: 4_000, maxWaitMs: 300_000, sameRate: 1.25 };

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
  private readonly accounts = new Accounts();
  private demands = new Map<string, Demand>();
  private lastAt: number | undefined;
  private strainedSince: number | undefined;
  private gainSince: number | undefined;
  private retryAt = 0;
  private lastReturn = { at: -Infinity, rate: 0 };
  private regrets = { count: 0, rate: 0, waitUntil: 0 };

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
    if (!knapsack.strained) {
      this.strainedSince = undefined;
      this.overloaded = knapsack.lacksMemory;
      return this.comeBack(knapsack, now, rate);
    }
    this.gainSince = undefined;
    if (now - (this.strainedSince ??= now) < CONFIRM_MS || now < this.retryAt) return [];
    return this.giveWay(knapsack, observation, rate);
  }

  private learn({ now, resources: { cpu }, tasks, work }: Observation, ms: number): void {
    this.demands = new Map(tasks.map(({ id }) => [id, this.demands.get(id) ?? new Demand()]));
    for (const task of tasks) this.demands.get(task.id)!.observe(task, now);
    if (ms <= 0) return;
    const calm = cpu.own + cpu.others < CALM * cpu.limit;
    const { classifier } = this;
    classifier.age(ms);
    for (const account of this.accounts.update(cpu, work, ms, classifier.expectation))
      classifier.learn(account, calm);
  }

  private price({ tasks, limits, resources: { cpu } }: Observation): PricedTask[] {
    // The chance that other programs are on every core. A fair scheduler then leaves at least half of one.
    const crowded = (this.accounts.background.others / cpu.limit) ** Math.max(1, cpu.limit);
    const market = { classifier: this.classifier, limits, slowdown: 1 / (1 - Math.min(0.5, crowded)) };
    return tasks.flatMap((task) => priceTask(task, this.demands.get(task.id)!, market) ?? []);
  }

  private knapsackOf(
    tasks: PricedTask[],
    { limits: set, resources: { cpu, memory } }: Observation,
  ): Knapsack {
    const { cpuThreshold, ramThreshold, uplinkMbps = Infinity, uplinks = 1 } = set;
    const { others, overhead, mainOverhead } = this.accounts.background;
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

  private giveWay(knapsack: Knapsack, { now, limits: set }: Observation, rate: number): Switch[] {
    const strained = knapsack.strained!;
    const { limits, use } = knapsack;
    let outcome = knapsack.solve((resource) => (resource === 'ram' ? 1 : RELIEF) * limits[resource]);
    if (!outcome.fits) outcome = knapsack.solve((resource) => limits[resource]);
    this.overloaded = !outcome.fits || knapsack.lacksMemory;
    if (!outcome.fits) {
      this.retryAt = now + RETRY_MS;
      if (strained.resource !== 'ram' && outcome.load > WORTHWHILE_RELIEF * strained.load) return [];
    }
    if (outcome.changes.length === 0) return [];
    this.strainedSince = undefined;
    this.noteRegret(now, rate);

    const { resource } = strained;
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

  private comeBack(present: Knapsack, now: number, rate: number): Switch[] {
    const knapsack = present.atPeak();
    const { limits, use } = knapsack;
    const outcome = knapsack.solve((resource) => Math.max(RETURN * limits[resource], use[resource]));
    if (rate * REGRET.sameRate < this.regrets.rate) this.regrets = { count: 0, rate: 0, waitUntil: 0 };
    const gain = outcome.changes.reduce(
      (sum, { task, to }) => sum + task.current.latencyMs - to.latencyMs,
      0,
    );
    if (!outcome.fits || gain <= 0) this.gainSince = undefined;
    else if (now - (this.gainSince ??= now) >= CONFIRM_MS && now >= this.regrets.waitUntil) {
      this.gainSince = undefined;
      this.lastReturn = { at: now, rate };
      return switchesOf(outcome, (from, to) =>
        to < from
          ? `there is room for it, and it takes ${figure(to)} ms against ${figure(from)}`
          : 'it makes room for another task',
      );
    }
    return [];
  }

  private noteRegret(now: number, rate: number): void {
    const { at, rate: rateThen } = this.lastReturn;
    this.lastReturn = { at: -Infinity, rate: 0 };
    if (now - at > REGRET.withinMs || rate > rateThen * REGRET.sameRate) return;
    const count = now - this.regrets.waitUntil > 2 * REGRET.maxWaitMs ? 1 : this.regrets.count + 1;
    const waitMs = count < 2 ? 0 : Math.min(REGRET.maxWaitMs, REGRET.firstWaitMs * 4 ** (count - 2));
    this.regrets = { count, rate, waitUntil: now + waitMs };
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
