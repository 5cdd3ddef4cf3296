import type { DueTimer, StateView } from '../state/view.js';
import { SLICE_MS, type Task } from './task.js';
import type { Turns } from './turns.js';

/** Fires an operator task's timers, each in a turn of its own. The timers themselves are part of the keyed state. */
export class TimerService {
  constructor(
    private readonly task: Task,
    private readonly turns: Turns,
    private readonly view: StateView,
  ) {}

  /** Call before each input, so that a key's timers and tuples run in time order wherever the watermarks fall. */
  fireForKey(key: string, time: number): void {
    for (let timer; (timer = this.view.firstDueOf(key, time));) this.fire(timer);
  }

  /** Fires the timers that are due by `time`. Returns false if a hold or the time slice cut that short. */
  fireDue(time: number, afterEach: () => void): boolean {
    const { task } = this;
    const start = task.clock.monotonic();
    this.turns.triggerTime = time;
    for (let timer; (timer = this.view.firstDue(time));) {
      if (task.isHeld) return false;
      if (task.clock.monotonic() - start > SLICE_MS) {
        task.wake();
        return false;
      }
      this.fire(timer);
      afterEach();
    }
    return true;
  }

  private fire(timer: DueTimer): void {
    this.task.noteChange();
    this.turns.run(this.turns.timerTuple(timer.key, timer.time, timer.cause), () => this.view.fire(timer));
  }
}
