// Watches each running region once a second: names its overloads, and chooses how many instances its units have.
// The choice lasts for one run. A new version may not be safe to scale, so each run starts from the stated minimum.
import type { Clock } from '../../platform/clock.js';
import { ensure, sum } from '../../platform/collections.js';
import type { Decision } from '../../protocol/decision.js';
import type { Notice } from '../../protocol/membership.js';
import { type Region, stepNameOf, stepOf, taskIdsOf, unitsOf } from '../../api/execution-graph.js';
import { checkpointMsOf, type Graph } from '../../api/graph.js';
import type { Member } from '../membership/member.js';
import type { ResourceLoad } from '../placement/forecast.js';
import { RegionHistory } from './history.js';
import { linkOverloadsOf } from './links.js';
import type { MeasuredRegion } from './load.js';
import { figure, percent } from '../figures.js';
import { bottleneckIn, hasIdled, type Overload, overloadsIn } from './overloads.js';
import { Pacing } from './pacing.js';
import { type Choice, type Limits, scaleIn, scaleOut, scaleTo } from './policy.js';
import { type Range, rangeOf } from './range.js';
import { hostsOf, sampleOf, stepsOf } from './sample.js';

/** A region has caught up when its backlog is at most this long, on top of a checkpoint's interval. */
const CAUGHT_UP_MS = 1_000;

/** What runs now. */
export interface Deployment {
  /** `epoch` is given while the region runs on its latest plan. */
  regions: { region: Region; epoch?: number }[];
  hostOf: (task: string) => Member | undefined;
  /** The nodes that may run a unit's tasks. */
  nodesFor(unit: string): Member[];
  /** What the placer finds over capacity, if it forecasts that. */
  forecast?: readonly ResourceLoad[];
}

export interface ScalerHost {
  topology: Graph;
  clock: Clock;
  notice(notice: Notice): void;
  /** `parallelism` has changed. */
  onRescale(): void;
}

interface Watched {
  /** The epoch, and each task's node. */
  layout: string;
  history: RegionHistory;
  /** The work reports of the latest sample. */
  reports: unknown[];
  overloads: Overload[];
}

export class Scaler {
  /** By unit, for those that have been rescaled. */
  readonly parallelism = new Map<string, number>();
  private watched = new Map<string, Watched>();
  private readonly pacing = new Map<string, Pacing>();
  /** By step. See `rangeOf`. */
  private readonly crossers = new Map<string, string>();

  constructor(private readonly host: ScalerHost) {}

  get overloads(): Overload[] {
    return [...this.watched.values()].flatMap(({ overloads }) => overloads);
  }

  rangeOf(unit: string): Range {
    const { topology, clock } = this.host;
    const range = rangeOf(topology, stepOf(topology, { step: stepNameOf(unit) }), this.crossers);
    const max = this.pacing.get(unit)?.ceilingAt(clock.monotonic()) ?? Infinity;
    const limit = 'more instances only made its calls slower, so the limit is in what they call';
    return max < range.max ? { ...range, max, limit } : range;
  }

  rescale(unit: string, instances: number, reason: string, decision?: Decision): void {
    const before = this.parallelism.get(unit) ?? this.rangeOf(unit).min;
    if (instances === before) return;
    this.parallelism.set(unit, instances);
    const message = `rescaling ${unit} from ${before} to ${instances} instances, because ${reason}`;
    this.host.notice({ kind: 'rescale', message, decision });
    this.host.onRescale();
  }

  /** Call this about once a second. */
  observe(deployment: Deployment): void {
    const { hostOf } = deployment;
    const before = this.watched;
    this.watched = new Map();
    for (const { region, epoch } of deployment.regions) {
      let watched = before.get(region.id);
      const isAsChosen = region.body.every(
        ({ id, parallelism }) => (this.parallelism.get(id) ?? parallelism) === parallelism,
      );
      const hosts = epoch !== undefined && isAsChosen && hostsOf(region, hostOf);
      const layout =
        hosts &&
        [
          epoch,
          ...unitsOf(region)
            .flatMap(taskIdsOf)
            .map((id) => `${id} ${hostOf(id)!.id}`),
        ].join();
      if (layout && watched?.layout !== layout)
        watched = {
          layout,
          history: new RegionHistory(this.host.topology, region),
          reports: [],
          overloads: [],
        };
      // An overload stays named while its region drains for the cure.
      if (watched) this.watched.set(region.id, watched);
      if (hosts) this.watch(watched!, hosts, deployment);
    }
    for (const [unit, instances] of this.parallelism) {
      const range = instances > 1 && this.rangeOf(unit);
      if (!range || instances <= range.max) continue;
      const measured = [...this.watched.values()].flatMap(({ history }) =>
        history.latest ? history.measureRecent() : [],
      );
      const choice = measured
        .map((region) => scaleTo(region, unit, range.max, this.limitsOf(unit, deployment)))
        .find(Boolean);
      this.rescale(unit, range.max, range.limit, choice && explain(unit, choice));
    }
  }

  private watch(watched: Watched, hosts: Set<Member>, deployment: Deployment): void {
    const { history } = watched;
    const reports = [...hosts].map(({ work }) => work!);
    const isNew = reports.some((report, i) => report !== watched.reports[i]);
    // An idle node sends no new report, and its last one stays true.
    if (!isNew && history.latest!.offered > 0) return;
    watched.reports = reports;
    for (const [task, { crossesKeys }] of reports.flatMap(({ keys }) => [...keys]))
      if (crossesKeys) this.crossers.set(stepNameOf(task), crossesKeys);
    history.add(sampleOf(history.region, hosts, deployment.hostOf));
    watched.overloads = this.cure(history, deployment);
    this.shrink(history, deployment);
  }

  /** Returns the region's overloads, and scales out where that helps. */
  private cure(history: RegionHistory, deployment: Deployment): Overload[] {
    const { hostOf, forecast } = deployment;
    const spans = history.growingSpans();
    const steady = spans.find(({ isSteady }) => isSteady);
    const links = linkOverloadsOf(history.region, hostOf, forecast ?? [], !!steady);
    for (const { parts } of spans) {
      const latest = history.measure(parts[2]!);
      const last = overloadsIn(latest);
      // For a few samples, batches that come a little over a second apart look like a steady overload.
      const isBrief = parts[2]!.length === 1;
      if (last.every((overload) => isBrief && hasIdled(overload, latest))) continue;
      const earlier = parts.slice(0, 2).map((part) => history.measure(part));
      const [first, second] = earlier.map(overloadsIn);
      const isIn = (others: Overload[], { unit }: Overload): boolean =>
        others.some((other) => other.unit === unit);
      const lasting = last.filter((overload) => isIn(first!, overload) && isIn(second!, overload));
      if (lasting.length === 0) continue;
      // The placer spreads new instances only once it too finds the main thread full.
      const canSpread = !forecast || forecast.some(({ kind }) => kind === 'mainThread');
      const choices = this.grow([...earlier, latest], lasting, deployment, canSpread);
      return [...links, ...lasting.map((overload) => this.withRemedy(overload, choices, deployment))];
    }
    const bottleneck = steady && links.length === 0 && bottleneckIn(steady, this.host.clock.now());
    return bottleneck ? [bottleneck] : links;
  }

  /** Decides by the part with the middle rate, since the first may be from before the rise and any may hold a burst. */
  private grow(
    parts: MeasuredRegion[],
    overloads: Overload[],
    deployment: Deployment,
    canSpread: boolean,
  ): Map<string, Choice> {
    const now = this.host.clock.monotonic();
    const offeredIn = ({ offered }: MeasuredRegion): number => sum([...offered.values()], (rate) => rate);
    const measured = parts.toSorted((a, b) => offeredIn(a) - offeredIn(b))[1]!;
    const waitsForCalls = (id: string): boolean =>
      overloads.some(({ unit, cause }) => unit === id && cause === 'calls');
    for (const { id, throughput } of measured.units)
      if (waitsForCalls(id)) this.pacingOf(id).onOverload(now, throughput);

    const choices = scaleOut(measured, ({ id }) => this.limitsOf(id, deployment));
    if (!canSpread && overloads.every(({ cause }) => cause === 'main-thread')) return choices;
    for (const { id, nodes, throughput } of measured.units) {
      const choice = choices.get(id);
      if (!choice) continue;
      this.pacingOf(id).onScaleOut(
        now,
        waitsForCalls(id) ? { instances: nodes.length, throughput } : undefined,
      );
      this.rescale(id, choice.instances, reasonFor(choice), explain(id, choice));
    }
    return choices;
  }

  private shrink(history: RegionHistory, deployment: Deployment): void {
    const { topology, clock } = this.host;
    const scaled = stepsOf(history.region).filter(
      (unit) => unit.parallelism > stepOf(topology, unit).parallelism,
    );
    if (scaled.length === 0) return;
    const measured = history.measureRecent();
    const { waiting, offered } = history.latest!;
    // A buffer's records wait for their writer's next checkpoint, and that may be a standalone region.
    const usualWaitMs = CAUGHT_UP_MS + checkpointMsOf(topology, 'standalone');
    const hasCaughtUp = waiting <= (offered * usualWaitMs) / 1_000;
    const choices = hasCaughtUp ? scaleIn(measured, ({ id }) => this.limitsOf(id, deployment)) : undefined;
    for (const { id } of measured.units) {
      const choice = this.pacing.get(id)?.dueScaleIn(clock.monotonic(), choices?.get(id));
      if (choice) this.rescale(id, choice.instances, reasonFor(choice), explain(id, choice));
    }
  }

  private withRemedy(overload: Overload, choices: Map<string, Choice>, deployment: Deployment): Overload {
    const { cause, unit, message } = overload;
    if (cause === 'hot-key') return overload;
    const { min, max, limit } = this.rangeOf(unit!);
    const remedyFor = (): string => {
      if ((this.parallelism.get(unit!) ?? min) === choices.get(unit!)?.instances)
        return 'it is being rescaled';
      if (choices.has(unit!)) return 'it will spread over nodes if they have cores to spare';
      if (cause === 'main-thread' && this.limitsOf(unit!, deployment).threads === 1)
        return 'no other node with a core of its own may run it, so add one, or make the step faster';
      const hasRoom = (this.parallelism.get(unit!) ?? min) < max;
      return hasRoom
        ? 'more instances would not help, so add a node, use a finer key, or make the step faster'
        : limit;
    };
    return { ...overload, message: `${message}; ${remedyFor()}` };
  }

  private limitsOf(unit: string, deployment: Deployment): Limits {
    const nodes = deployment.nodesFor(unit);
    const local = nodes.filter(({ spec }) => !spec.remote);
    // Local nodes share one machine's cores.
    const localThreads = Math.min(local.length, Math.ceil(local[0]?.device?.machine.cores ?? 0));
    return { ...this.rangeOf(unit), threads: Math.max(1, nodes.length - local.length + localThreads) };
  }

  private pacingOf(unit: string): Pacing {
    return ensure(this.pacing, unit, () => new Pacing());
  }
}

function reasonFor({ rate, serviceMs, before, after }: Choice): string {
  return (
    `it is offered ${figure(rate)} tuples a second that take ${figure(serviceMs)} ms each: ` +
    `its load goes from ${percent(before)} to ${percent(after)}`
  );
}

function explain(unit: string, { rate, serviceMs, before, after }: Choice): Decision {
  return {
    figures: [
      { name: `input offered to ${unit}`, value: rate, unit: 'perSecond' },
      { name: 'time for each tuple', value: serviceMs, unit: 'ms' },
    ],
    effects: [{ metric: 'load', subject: unit, before, predicted: after }],
  };
}
