import TinyQueue from 'tinyqueue';
import type { Cancel } from '../../src/platform/clock.js';

/** So many events at one instant mean that something spins without waiting. */
const MOST_AT_ONE_INSTANT = 200_000;
const EVENTS_BETWEEN_YIELDS = 20_000;

interface Event {
  time: number;
  order: number;
  action: (() => void) | undefined;
}

/** A tick that is queued from a promise's callback runs only when no other such callback is left. */
const promisesSettled = (): Promise<void> => new Promise((resolve) => process.nextTick(resolve));

/** Virtual time. Events run one at a time, each with all the promise callbacks that it sets off. */
export class Scheduler {
  now = 0;
  /** Called once the current event has had all its effects, and then forgotten. */
  afterEvent: (() => void) | undefined;
  private readonly events = new TinyQueue<Event>([], (a, b) => a.time - b.time || a.order - b.order);
  private scheduled = 0;
  private handled = 0;

  after(ms: number, action: () => void): Cancel {
    const event: Event = { time: this.now + Math.max(0, ms), order: this.scheduled++, action };
    this.events.push(event);
    return () => (event.action = undefined);
  }

  /** Runs for up to `ms`, and says whether it stopped because `isDone`. What an event throws ends the run. */
  async run(ms: number, isDone = (): boolean => false): Promise<boolean> {
    const end = this.now + ms;
    await promisesSettled();
    for (let atThisInstant = 0; !isDone();) {
      if ((this.events.peek()?.time ?? Infinity) > end) {
        this.now = end;
        return false;
      }
      const { time, action } = this.events.pop()!;
      if (!action) continue;
      atThisInstant = time === this.now ? atThisInstant + 1 : 0;
      if (atThisInstant > MOST_AT_ONE_INSTANT) throw new Error('time stands still: something never waits');
      this.now = time;
      action();
      await promisesSettled();
      this.afterEvent?.();
      this.afterEvent = undefined;
      // The real event loop needs a turn now and then, for the test runner and for Ctrl-C.
      if (++this.handled % EVENTS_BETWEEN_YIELDS === 0) await new Promise(setImmediate);
    }
    return true;
  }
}
