// What each step costs and emits. Live reports override profiles, which override the defaults.
import { ensure } from '../../platform/collections.js';
import type { Costs, ImplementationCost } from '../../protocol/costs.js';
import type { TaskActivity, WorkReport } from '../../protocol/reports.js';
import { allowedImplementations } from '../../runtime/implementations.js';
import type { Step, Topology } from '../../api/graph.js';
import { stepNameOf } from '../../api/execution-graph.js';
import type { Member } from '../membership/member.js';
import { RecentSamples } from './recent-samples.js';

/** For one input tuple. */
export type Cost = Pick<ImplementationCost, 'serviceMs' | 'mainThreadMs' | 'cpuMs' | 'ramBytes'>;

const UNMEASURED: Cost = { serviceMs: 0.02, mainThreadMs: 0.02, cpuMs: 0.02, ramBytes: 0 };
const USUAL = { rate: 10, bytes: 100 };
/** Costs are the median of several reports, so that one pause or burst does not count. */
const REPORTS = { kept: 7, min: 3 };
/** The weight that earlier reports keep at each new one. It is high because some steps emit in bursts. */
const DECAY = 0.97;
/** A timing that is no longer reported is dropped after this many reports. */
const STALE_REPORTS = 300;
/** A longer wait in a source or a sink is due to a backlog, and is not the step's own cost. */
const MAX_WAIT_MS = 5;

/** One implementation of one step, on one type of device. */
interface Timing {
  deviceType: string;
  implementation: string;
  serviceMs: RecentSamples;
  mainThreadMs: RecentSamples;
  seenAt: number;
}

class Observed {
  /** The most recently reported first. */
  timings: Timing[] = [];
  reports = 0;
  received = 0;
  sent = 0;
  bytes = 0;
}

/** A step's tasks in one round of reports. Times are summed over a second's tuples. */
type Tally = Pick<Timing, 'deviceType' | 'implementation'> &
  Record<'received' | 'sent' | 'bytes' | 'serviceMs' | 'mainThreadMs', number>;

export class CostModel {
  private readonly steps: Map<string, Step>;
  /** By device type. */
  private readonly profiles = new Map<string, Costs>();
  /** By step. */
  private readonly observed = new Map<string, Observed>();
  /** By source task. */
  private readonly rates = new Map<string, RecentSamples>();
  private readonly counted = new WeakSet<WorkReport>();

  constructor(
    topology: Topology,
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
    const tallies = new Map<Step, Tally[]>();
    for (const member of members) {
      const { work, hello } = member;
      if (!work || !hello) continue;
      const isNew = !this.counted.has(work);
      this.counted.add(work);
      const running = runningShareOf(member);
      for (const [task, activity] of work.activity) {
        const step = this.steps.get(stepNameOf(task));
        if (step?.kind === 'source')
          ensure(this.rates, task, () => new RecentSamples(REPORTS.kept)).add(activity.inputRate);
        if (!step || !isNew) continue;
        const ofStep = ensure(tallies, step, () => []);
        addTo(ofStep, step, hello.deviceType, activity, running);
      }
    }
    for (const [step, ofStep] of tallies) this.record(step, ofStep);
  }

  /** A source's input rate in messages a second, whether or not its region keeps up. */
  rateOf(task: string): number {
    const rates = this.rates.get(task);
    return rates && rates.count >= REPORTS.kept ? rates.median : this.expectedRate;
  }

  /** For each input, the tuples that a step emits, and the size of one. */
  outputOf(step: Step): { selectivity: number; bytes: number | undefined } {
    const live = this.observed.get(step.name);
    const [first] = step.kind === 'operator' ? allowedImplementations(step) : [];
    const profile = first === undefined ? undefined : this.anyProfile(step, first);
    const sourceBytes = [...this.profiles.values()].map((costs) => costs.sourceBytes.get(step.name));
    const isKnown = step.kind === 'operator' && live && live.reports >= REPORTS.kept;
    return {
      selectivity: isKnown ? live.sent / live.received : (profile?.selectivity ?? 1),
      bytes: live?.bytes
        ? live.bytes / live.sent
        : (profile?.outputBytes ?? sourceBytes.find(Boolean) ?? (step.inputs[0] ? undefined : USUAL.bytes)),
    };
  }

  isMeasured(step: Step, implementation: string): boolean {
    return (
      !!this.anyProfile(step, implementation) ||
      this.timingsOf(step).some((timing) => timing.implementation === implementation)
    );
  }

  /** `implementation` is empty for a step that is not an operator. */
  costOf(step: Step, deviceType: string, implementation: string): Cost {
    const timings = this.timingsOf(step);
    const live =
      timings.find((each) => each.deviceType === deviceType && each.implementation === implementation) ??
      timings[0];
    const profile = this.profileOf(step, deviceType, implementation);
    if (!live) return profile ?? UNMEASURED;

    // Live timings differ from the profile by some factor, assumed to hold for other devices and implementations.
    const basis = this.profileOf(step, live.deviceType, live.implementation);
    const relative = (field: keyof Cost): number =>
      profile && basis?.[field] ? profile[field] / basis[field] : 1;
    const serviceMs = live.serviceMs.median * relative('serviceMs');
    const mainThreadMs = live.mainThreadMs.median * relative('mainThreadMs');
    const elsewhereMs = profile ? Math.max(0, profile.cpuMs - profile.mainThreadMs) : 0;
    return { serviceMs, mainThreadMs, cpuMs: mainThreadMs + elsewhereMs, ramBytes: profile?.ramBytes ?? 0 };
  }

  private timingsOf({ name }: Step): Timing[] {
    return this.observed.get(name)?.timings.filter(({ serviceMs }) => serviceMs.count >= REPORTS.min) ?? [];
  }

  private profileOf(step: Step, deviceType: string, implementation: string): ImplementationCost | undefined {
    const own = this.profiles.get(deviceType)?.steps.get(step.name)?.get(implementation);
    return own ?? this.anyProfile(step, implementation);
  }

  private anyProfile({ name }: Step, implementation: string): ImplementationCost | undefined {
    return [...this.profiles.values()].map(({ steps }) => steps.get(name)?.get(implementation)).find(Boolean);
  }

  private record({ name }: Step, tallies: Tally[]): void {
    if (tallies.every(({ received, sent }) => received + sent === 0)) return;
    const live = ensure(this.observed, name, () => new Observed());
    for (const field of ['received', 'sent', 'bytes'] as const) {
      live[field] = tallies.reduce((sum, tally) => sum + tally[field], DECAY * live[field]);
    }
    for (const { deviceType, implementation, received, serviceMs, mainThreadMs } of tallies) {
      if (received === 0) continue;
      const timing = live.timings.find(
        (each) => each.deviceType === deviceType && each.implementation === implementation,
      ) ?? {
        deviceType,
        implementation,
        serviceMs: new RecentSamples(REPORTS.kept),
        mainThreadMs: new RecentSamples(REPORTS.kept),
        seenAt: 0,
      };
      timing.serviceMs.add(serviceMs / received);
      timing.mainThreadMs.add(mainThreadMs / received);
      timing.seenAt = ++live.reports;
      const others = live.timings.filter((each) => each !== timing);
      live.timings = [timing, ...others.filter(({ seenAt }) => live.reports - seenAt < STALE_REPORTS)];
    }
  }
}

/** The share of the tasks' wall-clock time in which the node had a core, and was not preempted by other programs. */
function runningShareOf({ mainThreadShare: timed, report, hello }: Member): number {
  if (!report?.cpu) return 1;
  const used = (report.cpu.own / 100) * hello!.machine.cores;
  return used > 0 && used < timed ? used / timed : 1;
}

function addTo(tallies: Tally[], step: Step, deviceType: string, activity: TaskActivity, running: number) {
  const { implementation, inputRate, outputRate, outputBytes, syncMs, waitMs } = activity;
  let tally = tallies.find(
    (each) => each.deviceType === deviceType && each.implementation === implementation,
  );
  if (!tally) {
    tally = { deviceType, implementation, received: 0, sent: 0, bytes: 0, serviceMs: 0, mainThreadMs: 0 };
    tallies.push(tally);
  }
  // A result's latency ends as its sink begins to write.
  const serviceMs = {
    source: Math.min(waitMs, MAX_WAIT_MS),
    operator: activity.serviceMs,
    buffer: syncMs,
    sink: syncMs + Math.min(waitMs, MAX_WAIT_MS),
  }[step.kind];
  tally.received += inputRate;
  tally.sent += outputRate;
  tally.bytes += outputRate * outputBytes;
  tally.serviceMs += inputRate * serviceMs;
  tally.mainThreadMs += inputRate * (step.kind === 'source' ? UNMEASURED.mainThreadMs : syncMs * running);
}
