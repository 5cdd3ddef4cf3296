// Decides which implementation each of a node's tasks should use. The name is the paper's. It downgrades quickly when a
// limit is exceeded, and upgrades only to a choice that stays well under every limit, even at its recent peak.
import { sum } from '../platform/collections.js';
import { CpuAttribution } from './cpu-attribution.js';
import { Classifier } from './classifier.js';
import { Demand } from './demand.js';
import { Knapsack, type Outcome } from './knapsack.js';
import { declaredUplink, type LinkLoad, LinkLoads } from './link-load.js';
import { FAIR_SHARE, Neighbours } from './neighbours.js';
import type { Observation, Switch, TaskReading } from './observation.js';
import { UpgradePacing } from './pacing.js';
import { type Price, type PricedTask, priceTask, type Resource, type Use } from './pricing.js';
import type { Profiles } from './profile.js';
import { describeGain, describeNeed } from './reasons.js';
import { bestRelief, bestUpgrade, DOWNGRADE_TARGET, leavingRoom, LINK_THRESHOLD } from './targets.js';

/** How often `review` is meant to be called. */
export const REVIEW_MS = 250;

/** How long a limit must be exceeded, or a gain be available, before the reasoner acts. */
const CONFIRM_MS = 450;
/** The same, while other programs take the CPU over its limit and the node keeps up on its fair share. */
const PATIENCE_MS = 5_000;
/** The same for a gain in speed after a link's bandwidth has moved, since its estimate wavers on a busy machine. */
const LINK_CONFIRM_MS = 3_000;
/** The pause between attempts while no choice fits. */
const RETRY_MS = 1_000;
/** Where nothing fits, a switch must leave no more than this share of the load. */
const WORTHWHILE_RELIEF = 0.95;
/** The most loaded links that are considered, since the solver takes few resources. */
const MAX_LINKS = 16;
const SPARE_CORES_BELOW = 0.7;
/** A node is behind if this much input waits while it uses at least `cores`. With less, something else holds it up. */
const BEHIND = { inputMs: 1_000, tuples: 2, cores: 0.05 };

export class Reasoner {
  /** No choice fits in memory, or none fits the CPU and the node's own work suffers from that. */
  overloaded = false;
  private readonly classifier: Classifier;
  private readonly attribution = new CpuAttribution();
  private readonly linkLoads = new LinkLoads();
  private readonly neighbours = new Neighbours();
  private readonly pacing = new UpgradePacing();
  private demands = new Map<string, Demand>();
  private lastAt: number | undefined;
  private overLimitSince: number | undefined;
  private gainSince: number | undefined;
  private retryAt = 0;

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

    const links = this.loadedLinks(observation);
    const tasks = this.price(observation, links);
    const knapsack = leavingRoom(this.knapsackOf(tasks, links, observation), links);
    const isCatchingUp = links.some(({ catchUp }) => catchUp > 0);
    const conditions = {
      rate: sum(tasks, (task) => (task.alternatives.length ? task.rate : 0)),
      mbps: Math.min(...links.map(({ mbps }) => mbps)),
    };
    const { overLimit } = knapsack;
    this.pacing.observe(now, conditions, isCatchingUp || !!overLimit);
    if (!overLimit) {
      this.overLimitSince = undefined;
      this.overloaded = knapsack.lacksMemory;
      return isCatchingUp ? [] : this.upgrade(this.withMargins(knapsack, links, observation), now);
    }
    this.gainSince = undefined;
    this.overloaded ||= knapsack.lacksMemory;
    const canWait = !this.withFairShare(knapsack, observation).overLimit;
    // A backlog has already lasted, and each moment adds to it.
    const confirmMs = canWait ? PATIENCE_MS : isCatchingUp ? 0 : CONFIRM_MS;
    if (now - (this.overLimitSince ??= now) < confirmMs || now < this.retryAt) return [];
    return this.downgrade(knapsack, overLimit, links, observation);
  }

  private learn(observation: Observation, ms: number): void {
    const { now, resources, limits, links, tasks, work } = observation;
    const { cpu } = resources;
    this.demands = new Map(tasks.map(({ id }) => [id, this.demands.get(id) ?? new Demand()]));
    for (const task of tasks) {
      this.demands.get(task.id)!.observe(task, now);
      this.classifier.learnConcurrency(task);
    }
    this.linkLoads.observe(now, [...declaredUplink(limits), ...links], tasks);
    if (ms <= 0) return;
    this.neighbours.observe(now, ms, cpu, this.hasBacklog(observation));
    const hasSpareCores = cpu.own + cpu.others < SPARE_CORES_BELOW * cpu.limit;
    const { classifier } = this;
    classifier.age(ms);
    for (const cost of this.attribution.update(cpu, work, ms, classifier.expectation, this.neighbours.cores))
      classifier.learn(cost, hasSpareCores);
  }

  private readonly rateOf = ({ id }: TaskReading): number => this.demands.get(id)!.perSecond;

  private loadedLinks({ limits, links, tasks }: Observation): LinkLoad[] {
    const inUse = ({ step, implementation }: TaskReading) => this.classifier.estimate(step, implementation);
    const loads = this.linkLoads.of([...declaredUplink(limits), ...links], tasks, this.rateOf, inUse);
    return loads.sort((a, b) => b.utilisation - a.utilisation).slice(0, MAX_LINKS);
  }

  private price({ tasks, resources: { cpu } }: Observation, links: LinkLoad[]): PricedTask[] {
    // The chance that other programs are on every core.
    const crowded = (this.neighbours.cores / cpu.limit) ** Math.max(1, cpu.limit);
    const stepRates = new Map<string, number>();
    for (const task of tasks) stepRates.set(task.step, (stepRates.get(task.step) ?? 0) + this.rateOf(task));
    const context = {
      classifier: this.classifier,
      links,
      stepRates,
      slowdown: 1 / Math.max(FAIR_SHARE, 1 - crowded),
    };
    return tasks.flatMap((task) => priceTask(task, this.demands.get(task.id)!, context) ?? []);
  }

  private knapsackOf(tasks: PricedTask[], links: LinkLoad[], observation: Observation): Knapsack {
    const { cpuThreshold, ramThreshold } = observation.limits;
    const { cpu, memory } = observation.resources;
    const { overhead, mainOverhead } = this.attribution.background;
    const use: Use = {
      cpu: this.neighbours.cores + overhead + sum(tasks, ({ current }) => current.use.cpu),
      mainThread: mainOverhead + sum(tasks, ({ current }) => current.use.mainThread),
      ram: memory.own + memory.others,
      ...Object.fromEntries(links.map(({ name, utilisation }) => [name, utilisation])),
    };
    const limits: Use = {
      cpu: (cpu.limit * cpuThreshold) / 100,
      mainThread: cpuThreshold / 100,
      ram: (memory.limit * ramThreshold) / 100,
      ...Object.fromEntries(links.map(({ name }) => [name, LINK_THRESHOLD])),
    };
    const knapsack = new Knapsack(tasks, use, limits, this.monotonic);

    // The node takes its fair share to clear a link's backlog, and where making way for other programs is futile.
    const fair = this.withFairShare(knapsack, observation);
    if (fair === knapsack || links.some(({ catchUp }) => catchUp > 0)) return fair;
    if (!this.neighbours.areWorthYieldingTo(observation.now)) return fair;
    if (!knapsack.overLimit || knapsack.solve((_, limit) => limit).fits) return knapsack;
    this.neighbours.onNoRoom(observation.now);
    return fair;
  }

  /** A node that is behind has evidently not got that share. */
  private withFairShare(knapsack: Knapsack, observation: Observation): Knapsack {
    const { cores, share } = this.neighbours;
    const cpu = (cores + (share * observation.limits.cpuThreshold) / 100) / DOWNGRADE_TARGET;
    return cpu > knapsack.limits.cpu && !this.isBehind(observation) ? knapsack.withLimits({ cpu }) : knapsack;
  }

  /** The same problem, with room for the swings of other programs' load and of the links' estimates. */
  private withMargins(knapsack: Knapsack, links: LinkLoad[], observation: Observation): Knapsack {
    const { limits } = knapsack;
    const roomy = knapsack.withLimits({
      cpu: limits.cpu - this.neighbours.margin,
      ...Object.fromEntries(links.map(({ name, margin }) => [name, limits[name]! * (1 - margin)])),
    });
    return this.neighbours.margin > 0 ? this.withFairShare(roomy, observation) : roomy;
  }

  private isBehind(observation: Observation): boolean {
    const { limits, resources } = observation;
    const isThreadFull = resources.cpu.mainThread > limits.cpuThreshold / 100;
    return (isThreadFull && isHeldByCpu(observation)) || this.hasBacklog(observation);
  }

  /** Input has piled up for want of CPU. */
  private hasBacklog(observation: Observation): boolean {
    const isPiledUp = (task: TaskReading): boolean =>
      task.queued + this.demands.get(task.id)!.unread >
      BEHIND.tuples + (this.rateOf(task) * BEHIND.inputMs) / 1_000;
    return isHeldByCpu(observation) && observation.tasks.some(isPiledUp);
  }

  /** Other programs' load counts only while the node is behind. */
  private lacksCpu({ use, limits }: Knapsack, observation: Observation): boolean {
    const others = this.isBehind(observation) ? 0 : this.neighbours.cores;
    const limit = (observation.resources.cpu.limit * observation.limits.cpuThreshold) / 100;
    return use.cpu - others > limit || use.mainThread > limits.mainThread;
  }

  private downgrade(
    knapsack: Knapsack,
    overLimit: { resource: Resource; load: number },
    links: LinkLoad[],
    observation: Observation,
  ): Switch[] {
    const { now } = observation;
    const outcome = bestRelief(knapsack, this.withMargins(knapsack, links, observation));
    this.overloaded = knapsack.lacksMemory || (!outcome.fits && this.lacksCpu(knapsack, observation));
    if (!outcome.fits) {
      this.retryAt = now + RETRY_MS;
      if (overLimit.resource !== 'ram' && knapsack.loadAfter(outcome) > WORTHWHILE_RELIEF * overLimit.load)
        return [];
    }
    if (outcome.changes.length === 0) return [];
    this.overLimitSince = undefined;
    this.pacing.onDowngrade(now);
    const need = describeNeed(overLimit.resource, knapsack.use, links, observation);
    return switchesOf(outcome, () =>
      outcome.fits && !this.overloaded ? need : `${need}; nothing fits, and this overloads least`,
    );
  }

  private upgrade(knapsack: Knapsack, now: number): Switch[] {
    const outcome = bestUpgrade(knapsack, this.pacing.isSettled(now));
    const gain = sum(outcome.changes, ({ task, to }) => task.current.latencyMs - to.latencyMs);
    const isForSpeed = outcome.changes.every(({ task, to }) => to.penaltyMs >= task.current.penaltyMs);
    const confirmMs = isForSpeed && this.pacing.hasLinkMoved(now) ? LINK_CONFIRM_MS : CONFIRM_MS;
    if (!outcome.fits || gain <= 0) this.gainSince = undefined;
    else if (now - (this.gainSince ??= now) >= confirmMs && this.pacing.allows(now)) {
      this.gainSince = undefined;
      this.pacing.onUpgrade(now);
      return switchesOf(outcome, describeGain);
    }
    return [];
  }
}

/** Nothing else explains why input would wait. */
const isHeldByCpu = ({ links, resources: { cpu } }: Observation): boolean =>
  cpu.own >= BEHIND.cores && !links.some(({ backlogBytes }) => backlogBytes);

function switchesOf({ changes }: Outcome, reasonFor: (from: Price, to: Price) => string): Switch[] {
  return changes.map(({ task: { id, rate, current }, to }) => ({
    task: id,
    from: current.name,
    to: to.name,
    reason: reasonFor(current, to),
    rate,
    before: current,
    after: to,
  }));
}
