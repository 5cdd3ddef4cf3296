import type { Subscription } from 'rxjs';
import { hashText } from '../../platform/hash.js';
import type { NamedState } from '../context.js';
import type { PipeHost, Stage } from './stage.js';

interface StageTimer {
  due: number;
  /** Of two timers that are due together, the one set first fires first, as on an RxJS scheduler. */
  setAt: number;
  cause: number;
}

interface Schedule {
  /** The time of the key's first tuple, where a stage needs it. */
  startedAt?: number;
  /** The timers, by stage id. `alarms` is their stored name, here and in the name of the state. */
  alarms: Record<string, StageTimer>;
}

/** A timer for each stage and key. They share one of the engine's timers, so that they fire in RxJS's order. */
export class StageTimers {
  /** The timer whose results are on their way through the pipe. */
  firing: StageTimer | undefined;
  private state!: NamedState<Schedule>;
  /** Downstream first: an operator passes a value on before it sets its own timer. */
  private stages: Stage[] = [];

  constructor(private readonly host: PipeHost) {}

  open(id: string, stages: Stage[]): Subscription {
    this.stages = stages.toReversed();
    this.state = this.host.context.state.named(`${id}.alarms`);
    return this.state.wakes.subscribe((time) => this.fire(time));
  }

  /** The time of the current key's first tuple. The first call records it. */
  startedAt(): number {
    return (this.schedule().startedAt ??= this.host.context.now);
  }

  has(stage: Stage): boolean {
    return this.state.get()?.alarms[stage.id] !== undefined;
  }

  set(stage: Stage, due: number, setAt = stage.now): void {
    this.schedule().alarms[stage.id] = { due, setAt, cause: this.host.cause() ^ hashText(stage.id) };
    this.arm();
  }

  cancel(stage: Stage): void {
    delete this.state.get()?.alarms[stage.id];
    this.arm();
  }

  /**
   * Fires the current key's timers that are due by `time`. A timer downstream of unfinished asynchronous work waits for
   * that work, so that results do not depend on how long it takes. The work's stage then calls this with itself as
   * `after`.
   */
  fire(time: number, after?: Stage): void {
    if (this.stages.length === 0) return;
    const outer = this.firing;
    for (let first; (first = this.first(after)) && first.timer.due <= time;) {
      const { stage, timer } = first;
      delete this.state.get()!.alarms[stage.id];
      this.firing = timer;
      this.host.timerTurn(timer.due, timer.cause)(() => stage.logic.onTimer!());
    }
    this.firing = outer;
    this.arm();
  }

  /** Sets the engine's timer to the earliest of the current key's stage timers. */
  arm(): void {
    const schedule = this.stages.length > 0 ? this.state.get() : undefined;
    if (!schedule) return;
    if (schedule.startedAt === undefined && Object.keys(schedule.alarms).length === 0) this.state.delete();
    else this.state.wakeAt(this.first()?.timer.due);
  }

  private first(after?: Stage): { stage: Stage; timer: StageTimer } | undefined {
    const timers = this.state.get()?.alarms;
    let first;
    for (const stage of this.stages) {
      const timer = timers?.[stage.id];
      if (!timer || (after && !stage.follows(after)) || stage.awaits(this.host.context.key)) continue;
      if (!first || (timer.due - first.timer.due || timer.setAt - first.timer.setAt) < 0)
        first = { stage, timer };
    }
    return first;
  }

  private schedule(): Schedule {
    if (!this.state.get()) this.state.set({ alarms: {} });
    return this.state.get()!;
  }
}
