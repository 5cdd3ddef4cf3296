// Runs the reasoner over a node's tasks, and applies its switches. It stays idle while no step has a choice.
// Reviews go on after the last choice has been used up, since they also find overloads.
import type { Cancel, Clock } from '../../platform/clock.js';
import { messageOf } from '../../platform/errors.js';
import type { Costs } from '../../protocol/costs.js';
import type { JobSpec, Notice } from '../../protocol/membership.js';
import { declaredUplink } from '../../selection/link-load.js';
import type { Limits, ResourceSample, Switch } from '../../selection/observation.js';
import { rankWhenIdle } from '../../selection/pricing.js';
import type { Profiles } from '../../selection/profile.js';
import { Reasoner, REVIEW_MS } from '../../selection/reasoner.js';
import type { OperatorTask } from '../../runtime/operator-task.js';
import type { TaskSpec } from '../../runtime/wiring.js';
import type { WorkerContext } from '../context.js';
import { costsFrom, type Profiling, startProfiling } from '../profiling/index.js';
import { ResourceMonitor } from '../resources/monitor.js';
import { explainSwitch } from './explanation.js';
import { linksOn, type Route, routesFrom } from './outbound-links.js';
import { type LogProgress, WatchedTasks } from './watched-tasks.js';

/** After `afterMs` without a tuple, the selector wakes and reviews less often. */
const IDLE = { afterMs: 3_000, wakeMs: 1_000, reviewMs: 10_000 };
/** No other switch is decided while one waits for its task to drain, for up to this long. */
const SETTLING_MS = 2_000;
/** From this share of the RAM threshold, it is worth finding out what converting a state would save. */
const RAM_TIGHT = 0.9;

interface SelectorOptions {
  readonly policy: JobSpec['selection'];
  readonly clock: Clock;
  readonly logs: ReadonlyMap<string, LogProgress>;
  /** Each sample covers the time since the last, so the selector needs a monitor of its own. */
  sample(): ResourceSample;
  profile(signal: AbortSignal): Profiling;
  limits(): Limits;
  routes(): Route[];
  notice(notice: Notice): void;
}

/** What a node uses of a selector, so that the simulation can replace it. */
export type Selector = Pick<LiveSelector, 'overloaded' | 'costs' | 'watch' | 'close'>;

/** Chooses the implementations of one job's tasks on a node. */
export class LiveSelector {
  private readonly life = new AbortController();
  private readonly watchedTasks: WatchedTasks;
  private profiling: Profiling | undefined;
  private reasoner: Reasoner | undefined;
  private cancelReviews: Cancel | undefined;
  private last = { traffic: -1, trafficAt: 0, reviewAt: 0 };

  constructor(private readonly options: SelectorOptions) {
    this.watchedTasks = new WatchedTasks(options.logs);
  }

  /** No choice fits in memory, or none fits the CPU and the node's own work suffers from that. */
  get overloaded(): boolean {
    return !!this.cancelReviews && !!this.reasoner?.overloaded;
  }

  /** What the topology's steps cost on this type of device. */
  costs(): Promise<Costs> {
    return costsFrom(this.profiled());
  }

  /** Chooses for a running task, until the signal of its context aborts. */
  watch(task: OperatorTask, spec: TaskSpec): void {
    if (!this.watchedTasks.add(task, spec).isSelectable) return;
    const { findings, done } = this.profiled();
    // Reviews wait for profiling to end, since its process would look like another program's load.
    void done.then(() => {
      if (this.life.signal.aborted) return;
      if (this.options.policy === 'fastest') void this.useFastest(spec.id, findings.steps);
      else this.startReviews(findings.steps);
    });
  }

  close(): void {
    this.life.abort();
    this.stopReviews();
  }

  private profiled(): Profiling {
    return (this.profiling ??= this.options.profile(this.life.signal));
  }

  private async useFastest(id: string, profiles: Profiles): Promise<void> {
    const reason = 'it is the fastest on an idle device';
    const routes = this.options.routes();
    const tasks = this.watchedTasks.read(routes, { weighState: false });
    const task = tasks.find((reading) => reading.id === id);
    const links = [...declaredUplink(this.options.limits()), ...linksOn(routes)];
    if (!task) return;
    const ranked = rankWhenIdle(task, tasks, profiles, links);
    const [before, after] = [ranked.find(({ name }) => name === task.implementation), ranked[0]];
    if (!after || after === before) return;
    const { broken } = this.watchedTasks.tasks.get(id)!;
    await this.applySwitch({ task: id, from: task.implementation, to: after.name, reason, before, after });
    if (broken.has(after.name)) await this.useFastest(id, profiles);
  }

  private startReviews(profiles: Profiles): void {
    const { options } = this;
    const reasoner = (this.reasoner ??= new Reasoner(profiles, () => options.clock.monotonic()));
    this.last.trafficAt = options.clock.monotonic();
    this.cancelReviews ??= options.clock.after(REVIEW_MS, () => this.wake(reasoner));
  }

  private stopReviews(): void {
    this.cancelReviews?.();
    this.cancelReviews = undefined;
  }

  private wake(reasoner: Reasoner): void {
    const { options, watchedTasks, last } = this;
    const now = options.clock.monotonic();
    const { traffic } = watchedTasks;
    if (traffic !== last.traffic) Object.assign(last, { traffic, trafficAt: now });
    const isIdle = now - last.trafficAt > IDLE.afterMs;
    this.cancelReviews = options.clock.after(isIdle ? IDLE.wakeMs : REVIEW_MS, () => this.wake(reasoner));
    if (isIdle && now - last.reviewAt < IDLE.reviewMs) return;
    last.reviewAt = now;
    this.review(reasoner, now);
  }

  private review(reasoner: Reasoner, now: number): void {
    const { options, watchedTasks } = this;
    const watched = [...watchedTasks.tasks.values()];
    if (!watched.some(({ isSelectable }) => isSelectable)) return this.stopReviews();
    const [resources, limits, routes] = [options.sample(), options.limits(), options.routes()];
    const { own, others, limit } = resources.memory;
    const tasks = watchedTasks.read(routes, {
      weighState: (100 * (own + others)) / limit > RAM_TIGHT * limits.ramThreshold,
    });
    const work = watched.flatMap((task) => task.takeWork());
    const holding = watched.some(({ switchingSince = -Infinity }) => now - switchingSince < SETTLING_MS);
    for (const change of reasoner.review(
      { now, resources, limits, links: linksOn(routes), tasks, work },
      { holding },
    )) {
      void this.applySwitch(change);
    }
  }

  private async applySwitch(change: Switch): Promise<void> {
    const { task: id, from, to, reason } = change;
    const watched = this.watchedTasks.tasks.get(id)!;
    const { task, broken } = watched;
    watched.switchingSince = this.options.clock.monotonic();
    try {
      await task.step.operator.implementations[to]!.load?.();
      if (task.stopped || !task.canSwitch) return;
      await task.switchTo(to);
      if (task.implementation !== to) return;
      watched.recordWork(from);
      this.options.notice({
        kind: 'switch',
        task: id,
        message: `${id} changed from ${from} to ${to}: ${reason}`,
        decision: explainSwitch(change),
      });
    } catch (error) {
      if (broken.has(to) || !task.canSwitch) return;
      broken.add(to);
      task.host.context.warn(
        `implementation "${to}" failed to load: ${messageOf(error).split('\n')[0]}; it is left out`,
      );
    } finally {
      watched.switchingSince = undefined;
    }
  }
}

/** Selects by this machine's own measurements. `logs` are the job's open logs, by unit id. */
export function createSelector(
  { clock, dataDir, platform, endpoint, coordinator }: WorkerContext,
  { bundle, selection }: JobSpec,
  logs: ReadonlyMap<string, LogProgress>,
): Selector {
  let monitor: ResourceMonitor | undefined;
  const { notice, warn } = coordinator;
  return new LiveSelector({
    policy: selection,
    clock,
    logs,
    sample: () => (monitor ??= new ResourceMonitor()).sample(),
    profile: (signal) =>
      startProfiling({ bundle, dataDir, deviceType: platform.resources.deviceType(), warn, signal }),
    limits: () => coordinator.settings,
    routes: () => routesFrom(endpoint),
    notice,
  });
}
