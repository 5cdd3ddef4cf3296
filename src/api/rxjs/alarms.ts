import type { Subscription } from 'rxjs';
import { hashText } from '../../platform/hash.js';
import type { PipeHost } from './host.js';
import type { Stage } from './stage.js';

interface Alarm {
  due: number;
  /** Of two that are due together, the one set first rings first, as on an RxJS scheduler. */
  setAt: number;
  cause: number;
}

interface Schedule {
  /** The time of the key's first tuple, where a stage needs it. */
  startedAt?: number;
  /** By the stage's id. */
  alarms: Record<string, Alarm>;
}

/** An alarm for each stage and key. They share one timer of the engine, so that they ring in RxJS's order. */
export class Alarms {
  /** The alarm whose results are on their way through the pipe. */
  ringing: Alarm | undefined;
  private timer!: ReturnType<PipeHost['context']['state']['named']>;
  /** Downstream first: an operator passes a value on before it sets its own timer. */
  private stages: Stage[] = [];

  constructor(private readonly host: PipeHost) {}

  open(id: string, stages: Stage[]): Subscription {
    this.stages = stages.toReversed();
    this.timer = this.host.context.state.named(`${id}.alarms`);
    return this.timer.wakes.subscribe((time) => this.ring(time));
  }

  /** The time of the current key's first tuple. The first call records it. */
  startedAt(): number {
    return (this.schedule().startedAt ??= this.host.context.now);
  }

  has(stage: Stage): boolean {
    return this.find()?.alarms[stage.id] !== undefined;
  }

  set(stage: Stage, due: number, setAt = stage.now): void {
    this.schedule().alarms[stage.id] = { due, setAt, cause: this.host.cause() ^ hashText(stage.id) };
    this.arm();
  }

  cancel(stage: Stage): void {
    delete this.find()?.alarms[stage.id];
    this.arm();
  }

  /**
   * Rings the current key's alarms that are due by `time`. One that follows unfinished asynchronous work waits for
   * it, so that results do not depend on how long it takes. That work rings them, naming itself as `after`.
   */
  ring(time: number, after?: Stage): void {
    if (this.stages.length === 0) return;
    const outer = this.ringing;
    for (let first; (first = this.first(after)) && first.alarm.due <= time;) {
      const { stage, alarm } = first;
      delete this.find()!.alarms[stage.id];
      this.ringing = alarm;
      this.host.timerTurn(alarm.due, alarm.cause)(() => stage.behaviour.alarm!());
    }
    this.ringing = outer;
    this.arm();
  }

  /** Sets the engine's timer for the current key's first alarm. */
  arm(): void {
    const schedule = this.stages.length > 0 ? this.find() : undefined;
    if (!schedule) return;
    if (schedule.startedAt === undefined && Object.keys(schedule.alarms).length === 0) this.timer.delete();
    else this.timer.wakeAt(this.first()?.alarm.due);
  }

  private first(after?: Stage): { stage: Stage; alarm: Alarm } | undefined {
    const alarms = this.find()?.alarms;
    let first;
    for (const stage of this.stages) {
      const alarm = alarms?.[stage.id];
      if (!alarm || (after && !stage.follows(after)) || stage.awaits(this.host.context.key)) continue;
      if (!first || (alarm.due - first.alarm.due || alarm.setAt - first.alarm.setAt) < 0)
        first = { stage, alarm };
    }
    return first;
  }

  private find(): Schedule | undefined {
    return this.timer.get() as Schedule | undefined;
  }

  private schedule(): Schedule {
    if (!this.find()) this.timer.set({ alarms: {} });
    return this.find()!;
  }
}
