// Runs the reasoner over a node's tasks, and carries out what it decides. With nothing to choose it does nothing.
import { type Cancel, type Clock } from '../../platform/clock.js';
import { messageOf } from '../../platform/errors.js';
import { costsFrom, type Profiling } from '../profiling/index.js';
import type { Costs } from '../../protocol/costs.js';
import type { Job, Notice } from '../../protocol/membership.js';
import type { Limits, ResourceSample, Switch } from '../../selection/observation.js';
import { fastestWhenIdle } from '../../selection/pricing.js';
import type { Profiles } from '../../selection/profile.js';
import { Reasoner, REVIEW_MS } from '../../selection/reasoner.js';
import type { OperatorTask } from '../../runtime/operator-task.js';
import type { Selector } from '../selector.js';
import { type LogProgress, TaskLocator } from './locator.js';
import type { Wiring } from './watched-task.js';

/** After a while without a tuple, it wakes less often to look for one, and reviews seldom. */
const IDLE = { afterMs: 3_000, wakeMs: 1_000, reviewMs: 10_000 };
/** No more is decided while a switch waits for its task to drain, but only for this long. */
const SETTLING_MS = 2_000;
/** From this share of the RAM threshold, it is worth finding out what converting a state would save. */
const RAM_TIGHT = 0.9;

export interface SelectionHost {
  readonly policy: Job['selection'];
  readonly clock: Clock;
  readonly logs: ReadonlyMap<string, LogProgress>;
  /** Each reading covers the time since the last, so no one else may take them. */
  sample(): ResourceSample;
  profile(signal: AbortSignal): Profiling;
  limits(): Limits;
  notice(notice: Notice): void;
}

export class LiveSelector implements Selector {
  private readonly life = new AbortController();
  private readonly locator: TaskLocator;
  private profiling: Profiling | undefined;
  private reasoner: Reasoner | undefined;
  private cancelReviews: Cancel | undefined;
  private last = { traffic: -1, trafficAt: 0, reviewAt: 0 };

  constructor(private readonly host: SelectionHost) {
    this.locator = new TaskLocator(host.logs);
  }

  get overloaded(): boolean {
    return !!this.cancelReviews && !!this.reasoner?.overloaded;
  }

  costs(): Promise<Costs> {
    return costsFrom(this.profiled());
  }

  watch(task: OperatorTask, wiring: Wiring): void {
    if (!this.locator.add(task, wiring).hasChoice) return;
    const { findings, done } = this.profiled();
    // Until then, measuring would itself pass for another program's load.
    void done.then(() => {
      if (this.life.signal.aborted) return;
      if (this.host.policy === 'fastest') void this.useFastest(wiring.id, findings.steps);
      else this.startReviews(findings.steps);
    });
  }

  close(): void {
    this.life.abort();
    this.stopReviews();
  }

  private profiled(): Profiling {
    return (this.profiling ??= this.host.profile(this.life.signal));
  }

  private async useFastest(id: string, profiles: Profiles): Promise<void> {
    const reason = 'it is the fastest on an idle device';
    const task = this.locator.read({ weighState: false }).find((reading) => reading.id === id);
    const to = task && fastestWhenIdle(task, profiles.get(task.step), this.host.limits());
    if (!to || to === task.implementation) return;
    const { broken } = this.locator.tasks.get(id)!;
    await this.carryOut({ task: id, from: task.implementation, to, reason });
    if (broken.has(to)) await this.useFastest(id, profiles);
  }

  private startReviews(profiles: Profiles): void {
    const { host } = this;
    const reasoner = (this.reasoner ??= new Reasoner(profiles, () => host.clock.monotonic()));
    this.last.trafficAt = host.clock.monotonic();
    this.cancelReviews ??= host.clock.after(REVIEW_MS, () => this.wake(reasoner));
  }

  private stopReviews(): void {
    this.cancelReviews?.();
    this.cancelReviews = undefined;
  }

  private wake(reasoner: Reasoner): void {
    const { host, locator, last } = this;
    const now = host.clock.monotonic();
    const { traffic } = locator;
    if (traffic !== last.traffic) Object.assign(last, { traffic, trafficAt: now });
    const isIdle = now - last.trafficAt > IDLE.afterMs;
    this.cancelReviews = host.clock.after(isIdle ? IDLE.wakeMs : REVIEW_MS, () => this.wake(reasoner));
    if (isIdle && now - last.reviewAt < IDLE.reviewMs) return;
    last.reviewAt = now;
    this.review(reasoner, now);
  }

  private review(reasoner: Reasoner, now: number): void {
    const { host, locator } = this;
    const watched = [...locator.tasks.values()];
    if (!watched.some(({ hasChoice }) => hasChoice)) return this.stopReviews();
    const [resources, limits] = [host.sample(), host.limits()];
    const { own, others, limit } = resources.memory;
    const tasks = locator.read({
      weighState: (100 * (own + others)) / limit > RAM_TIGHT * limits.ramThreshold,
    });
    const work = watched.flatMap((task) => task.takeWork());
    const holding = watched.some(({ switchingSince = -Infinity }) => now - switchingSince < SETTLING_MS);
    for (const change of reasoner.review({ now, resources, limits, tasks, work }, { holding })) {
      void this.carryOut(change);
    }
  }

  private async carryOut({ task: id, from, to, reason }: Switch): Promise<void> {
    const watched = this.locator.tasks.get(id)!;
    const { task, broken } = watched;
    watched.switchingSince = this.host.clock.monotonic();
    try {
      await task.step.operator.implementations[to]!.load?.();
      if (task.stopped || !task.canSwitch) return;
      await task.switchTo(to);
      if (task.implementation !== to) return;
      watched.book(from);
      this.host.notice({
        kind: 'switch',
        task: id,
        message: `${id} changed from ${from} to ${to}: ${reason}`,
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
