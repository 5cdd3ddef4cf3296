// What each step costs and emits. Live reports override profiles, which override the defaults.
import { answerVariability, residualMs } from '../../model/queue.js';
import { type Service, threadShare } from '../../model/task.js';
import { ensure, sum } from '../../platform/collections.js';
import type { Costs, ImplementationCost } from '../../protocol/costs.js';
import type { NodeReport, TaskActivity, WorkReport } from '../../protocol/reports.js';
import { allowedImplementations } from '../../runtime/implementations.js';
import type { GraphStep, Graph } from '../../api/graph.js';
import { stepNameOf } from '../../api/execution-graph.js';
import type { Member } from '../membership/member.js';
import { Level } from './level.js';

/** For one input tuple. */
export interface Cost extends Service, Pick<ImplementationCost, 'cpuMs' | 'ramBytes'> {
  /** `mainThreadMs` by the wall clock, which also runs while the node is preempted. */
  syncMs: number;
  /** What the step adds to a result's latency, without queueing. */
  latencyMs: number;
  serviceVariability: number;
  /**
   * One task's part of the main thread's time outside the steps: for logs, messages, checkpoints and garbage. It is a
   * share and not a time for each tuple, since much of it does not grow with the rate.
   */
  engineShare: number;
}

const UNMEASURED = { serviceMs: 0.02, mainThreadMs: 0.02, cpuMs: 0.02, ramBytes: 0 };
/** Until they are measured, arrivals are taken to be random, and service times to be even. */
const USUAL = { rate: 10, bytes: 100, arrivalVariability: 1, serviceVariability: 0 };
/** How many reports a measurement needs. Some steps emit in bursts, so a selectivity needs more. */
const MIN_REPORTS = { level: 3, selectivity: 7 };
/** The weight that earlier reports keep at each new one, in counts of tuples. */
const DECAY = 0.97;
/** A timing that is no longer reported is dropped after this many reports. */
const STALE_REPORTS = 300;
/** A wait in a source or a sink is the step's own cost only up to this length, and on a thread that is this idle. */
const OWN_WAIT = { maxMs: 5, maxThreadShare: 0.25 };
/** Each instance is credited with this many tuples, so that a few do not make the shares look uneven. */
const EVEN_TUPLES = 20;

const MEANS = [
  'serviceMs',
  'mainThreadMs',
  'syncMs',
  'latencyMs',
  'serviceVariability',
  'arrivalVariability',
  'engineShare',
] as const;
type Means<T> = Record<(typeof MEANS)[number], T>;

/** One implementation of one step, on one type of device. */
interface Variant {
  deviceType: string;
  implementation: string;
}

/** One task's part in a round of reports. */
type Sample = TaskActivity & Variant & Means<number> & { task: string };

interface Timing extends Variant, Means<Level> {
  outputBytes: Level;
  concurrency?: number;
  seenAt: number;
}

class Observed {
  /** The most recently reported first. */
  timings: Timing[] = [];
  reports = 0;
  received = 0;
  sent = 0;
  readonly receivedBy = new Map<string, number>();
}

const isSame = (a: Variant, b: Variant): boolean =>
  a.deviceType === b.deviceType && a.implementation === b.implementation;

export class CostModel {
  private readonly steps: Map<string, GraphStep>;
  /** By device type. */
  private readonly profiles = new Map<string, Costs>();
  /** By step. */
  private readonly observed = new Map<string, Observed>();
  /** By source task. */
  private readonly rates = new Map<string, Level>();
  private readonly counted = new WeakSet<WorkReport>();
  private readonly threads = new WeakMap<Member, NodeReport['thread']>();

  constructor(
    topology: Graph,
    /** Messages a second, until a source has reported. */
    private readonly expectedRate = topology.simulate?.rate ?? USUAL.rate,
  ) {
    this.steps = new Map(topology.steps.map((step) => [step.name, step]));
  }

  addProfile(deviceType: string, costs: Costs): void {
    this.profiles.set(deviceType, costs);
  }

  /** Reads the nodes' latest reports. Call this about once a second. */
  observe(members: readonly Member[]): void {
    const samples = new Map<GraphStep, Sample[]>();
    for (const member of members) {
      const { work, hello, mainThreadShare } = member;
      if (!work || !hello) continue;
      const isNew = !this.counted.has(work);
      this.counted.add(work);
      const thread = {
        share: mainThreadShare,
        running: runningShareOf(member),
        residualMs: residualMsOf(member),
      };
      const engineShare = this.engineShareOf(member);
      const inputRate = sum(member.tasks, (activity) => activity.inputRate) || 1;
      for (const [task, activity] of work.activity) {
        const step = this.steps.get(stepNameOf(task));
        if (step?.kind === 'source') ensure(this.rates, task, () => new Level()).add(activity.inputRate);
        if (!step || !isNew) continue;
        const sample = {
          ...activity,
          ...timesOf(step, activity, thread),
          engineShare: (engineShare * activity.inputRate) / inputRate,
          task,
          deviceType: hello.deviceType,
        };
        ensure(samples, step, () => []).push(sample);
      }
    }
    for (const [step, ofStep] of samples) this.record(step, ofStep);
  }

  /** A source's input rate in messages a second, whether or not its region keeps up. */
  rateOf(task: string): number {
    const rate = this.rates.get(task);
    return rate && rate.count >= MIN_REPORTS.level ? rate.value : this.expectedRate;
  }

  /** How a stream is divided among the parallel `tasks` of a step. */
  sharesOf({ name }: GraphStep, tasks: string[]): number[] {
    const measured = tasks.map((task) => this.observed.get(name)?.receivedBy.get(task));
    const counts = measured.map((count) => EVEN_TUPLES + (measured.includes(undefined) ? 0 : count!));
    const total = sum(counts, (count) => count);
    return counts.map((count) => count / total);
  }

  /** At one task of the step. */
  arrivalVariabilityOf(step: GraphStep): number {
    return this.timingsOf(step)[0]?.arrivalVariability.value ?? USUAL.arrivalVariability;
  }

  /** For each input, the tuples that a step emits, and the size of one. By default, as the step runs now. */
  outputOf(step: GraphStep, implementation?: string): { selectivity: number; bytes: number | undefined } {
    const live = this.observed.get(step.name);
    const [first = ''] = step.kind === 'operator' ? allowedImplementations(step) : [];
    const isKnown = step.kind === 'operator' && live && live.reports >= MIN_REPORTS.selectivity;
    return {
      selectivity: isKnown ? live.sent / live.received : (this.anyProfile(step, first)?.selectivity ?? 1),
      bytes: this.bytesOf(step, implementation ?? live?.timings[0]?.implementation ?? first),
    };
  }

  isMeasured(step: GraphStep, implementation: string): boolean {
    return (
      !!this.anyProfile(step, implementation) ||
      this.timingsOf(step).some((timing) => timing.implementation === implementation)
    );
  }

  /** `implementation` is empty for a step that is not an operator. */
  costOf(step: GraphStep, deviceType: string, implementation: string): Cost {
    const timings = this.timingsOf(step);
    const live = timings.find((each) => isSame(each, { deviceType, implementation })) ?? timings[0];
    const profile = this.profileOf(step, deviceType, implementation);
    if (!live) {
      const { serviceMs, mainThreadMs, cpuMs, ramBytes } = profile ?? UNMEASURED;
      const times = { serviceMs, latencyMs: serviceMs, mainThreadMs, syncMs: mainThreadMs };
      return { ...times, cpuMs, ramBytes, serviceVariability: USUAL.serviceVariability, engineShare: 0 };
    }

    // Live timings differ from the profile by some factor, assumed to hold for other devices and implementations.
    const basis = this.profileOf(step, live.deviceType, live.implementation);
    const relative = (field: 'serviceMs' | 'mainThreadMs'): number =>
      profile && basis?.[field] ? profile[field] / basis[field] : 1;
    const mainThreadMs = live.mainThreadMs.value * relative('mainThreadMs');
    const elsewhereMs = profile ? Math.max(0, profile.cpuMs - profile.mainThreadMs) : 0;
    return {
      serviceMs: live.serviceMs.value * relative('serviceMs'),
      latencyMs: live.latencyMs.value * relative('serviceMs'),
      mainThreadMs,
      syncMs: live.syncMs.value * relative('mainThreadMs'),
      cpuMs: mainThreadMs + elsewhereMs,
      ramBytes: profile?.ramBytes ?? 0,
      concurrency: live.concurrency,
      serviceVariability: live.serviceVariability.value,
      engineShare: Math.max(0, live.engineShare.value),
    };
  }

  /** The share of the time since the last call that a node's main thread was busy, but not in a step. It is noisy around 0. */
  private engineShareOf(member: Member): number {
    const [before, now] = [this.threads.get(member), member.report?.thread];
    if (now) this.threads.set(member, now);
    if (!before || !now || now.at <= before.at) return 0;
    return 1 - (now.idleMs - before.idleMs) / (now.at - before.at) - member.mainThreadShare;
  }

  /** The latest live size, scaled by the profiles if it is that of another implementation. */
  private bytesOf(step: GraphStep, implementation: string): number | undefined {
    const profiled = (name: string) => this.anyProfile(step, name)?.outputBytes;
    const sized = this.observed.get(step.name)?.timings.filter(({ outputBytes }) => outputBytes.count) ?? [];
    const live = sized.find((each) => each.implementation === implementation) ?? sized[0];
    if (live) {
      const [own, basis] = [profiled(implementation), profiled(live.implementation)];
      return live.outputBytes.value * (own && basis ? own / basis : 1);
    }
    const sourceBytes = [...this.profiles.values()].map((costs) => costs.sourceBytes.get(step.name));
    return (
      profiled(implementation) ?? sourceBytes.find(Boolean) ?? (step.inputs[0] ? undefined : USUAL.bytes)
    );
  }

  private timingsOf({ name }: GraphStep): Timing[] {
    const timings = this.observed.get(name)?.timings ?? [];
    return timings.filter(({ serviceMs }) => serviceMs.count >= MIN_REPORTS.level);
  }

  private profileOf(
    step: GraphStep,
    deviceType: string,
    implementation: string,
  ): ImplementationCost | undefined {
    const own = this.profiles.get(deviceType)?.steps.get(step.name)?.get(implementation);
    return own ?? this.anyProfile(step, implementation);
  }

  private anyProfile({ name }: GraphStep, implementation: string): ImplementationCost | undefined {
    return [...this.profiles.values()].map(({ steps }) => steps.get(name)?.get(implementation)).find(Boolean);
  }

  private record({ name }: GraphStep, samples: Sample[]): void {
    if (samples.every(({ inputRate, outputRate }) => inputRate + outputRate === 0)) return;
    const live = ensure(this.observed, name, () => new Observed());
    live.received = DECAY * live.received + sum(samples, ({ inputRate }) => inputRate);
    live.sent = DECAY * live.sent + sum(samples, ({ outputRate }) => outputRate);
    // With another number of instances, the keys are divided anew.
    if (live.receivedBy.size !== samples.length) live.receivedBy.clear();
    for (const { task, inputRate } of samples)
      live.receivedBy.set(task, DECAY * (live.receivedBy.get(task) ?? 0) + inputRate);

    const byTiming = new Map<Timing, Sample[]>();
    for (const sample of samples) {
      const timing = live.timings.find((each) => isSame(each, sample)) ?? newTiming(sample);
      live.timings = [timing, ...live.timings.filter((each) => each !== timing)];
      ensure(byTiming, timing, () => []).push(sample);
    }
    live.reports++;
    for (const [timing, own] of byTiming) {
      const add = (field: keyof Means<unknown> | 'outputBytes', rate: 'inputRate' | 'outputRate'): void => {
        const total = sum(own, (sample) => sample[rate]);
        if (total > 0) timing[field].add(sum(own, (sample) => sample[rate] * sample[field]) / total);
      };
      for (const field of MEANS) add(field, 'inputRate');
      if (own.some(({ outputBytes }) => outputBytes > 0)) add('outputBytes', 'outputRate');
      timing.concurrency = own[0]!.concurrency;
      timing.seenAt = live.reports;
    }
    live.timings = live.timings.filter(({ seenAt }) => live.reports - seenAt < STALE_REPORTS);
  }
}

function newTiming({ deviceType, implementation }: Variant): Timing {
  const means = Object.fromEntries(MEANS.map((field) => [field, new Level()])) as Means<Level>;
  return { ...means, deviceType, implementation, outputBytes: new Level(), seenAt: 0 };
}

/** The share of the tasks' wall-clock time in which the node had a core, and was not preempted by other programs. */
function runningShareOf({ mainThreadShare: timed, report, hello }: Member): number {
  if (!report?.cpu) return 1;
  const used = (report.cpu.own / 100) * hello!.machine.cores;
  return used > 0 && used < timed ? used / timed : 1;
}

/** How long an answer that comes at a random moment waits, on average, until the node's main thread can take it. */
function residualMsOf({ tasks }: Member): number {
  return sum(tasks, ({ inputRate, syncMs, serviceVariability }) => {
    const utilisation = threadShare(inputRate, { mainThreadMs: syncMs });
    return residualMs({ utilisation, serviceMs: syncMs, serviceVariability });
  });
}

function timesOf(
  step: GraphStep,
  activity: TaskActivity,
  thread: Record<'share' | 'running' | 'residualMs', number>,
) {
  const { serviceMs, syncMs, inputRate, arrivalVariability } = activity;
  const turns = {
    utilisation: thread.share,
    serviceMs: (1_000 * thread.share) / inputRate,
    arrivalVariability,
  };
  const answerWaitMs = thread.residualMs * Math.min(1, answerVariability(turns, activity));
  const waitMs = thread.share < OWN_WAIT.maxThreadShare ? Math.min(activity.waitMs, OWN_WAIT.maxMs) : 0;
  return {
    // A result's latency ends as its sink begins to write.
    latencyMs: {
      source: waitMs,
      operator: Math.max(syncMs, serviceMs - answerWaitMs),
      buffer: syncMs,
      sink: syncMs + waitMs,
    }[step.kind],
    mainThreadMs: step.kind === 'source' ? UNMEASURED.mainThreadMs : syncMs * thread.running,
  };
}
