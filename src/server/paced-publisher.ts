import { setImmediate } from 'node:timers/promises';
import { pause, systemClock } from '../platform/clock.js';
import { messageOf } from '../platform/errors.js';
import type { OutgoingMessage, Publisher } from '../api/context.js';
import type { Simulator } from '../api/parts.js';
import type { Logger } from '../platform/logger.js';

const MAX_PENDING = 1_000;
const MAX_PENDING_BYTES = 8 * 2 ** 20;
/** After a longer stall the schedule shifts, since catching up in a burst could overflow a broker's queue. */
const MAX_CATCH_UP_MS = 100;
/** A publisher that is behind its schedule must still let the event loop run. */
const TURNS_BETWEEN_YIELDS = 256;
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const PROBLEMS_LOGGED = 10;
export const SIMULATOR_SEED = 1;

/** Publishes on a schedule, with a bound on unacknowledged messages. It serves `feed`, `bench` and `--simulate`. */
export class PacedPublisher {
  published = 0;
  failed = 0;
  private due: number | undefined;
  private turns = 0;
  private pending = 0;
  private pendingBytes = 0;
  private onSettled: (() => void) | undefined;

  constructor(
    private readonly publisher: Publisher,
    private readonly log: Logger,
    /** Ends the schedule. */
    readonly signal: AbortSignal,
    /** Gives up on unacknowledged messages. */
    private readonly abandon = signal,
  ) {}

  /** Resolves `gapMs` after the previous turn was due, and once there is room. */
  async turn(gapMs: number): Promise<void> {
    const now = systemClock.monotonic();
    this.due = this.due === undefined ? now : Math.max(this.due + gapMs, now - MAX_CATCH_UP_MS);
    if (this.due > now) await pause(systemClock, Math.min(this.due - now, LONGEST_TIMER_MS), this.signal);
    else if (++this.turns % TURNS_BETWEEN_YIELDS === 0) await setImmediate();
    await this.room();
  }

  /** Resolves once few enough messages are unacknowledged. */
  async room(): Promise<void> {
    while (this.pending >= MAX_PENDING || this.pendingBytes >= MAX_PENDING_BYTES) await this.nextSettled();
  }

  /** Several messages are the parts of one payload, and count as one. */
  publish(messages: readonly OutgoingMessage[]): void {
    const bytes = messages.reduce((sum, { payload }) => sum + payload.length, 0);
    this.pending++;
    this.pendingBytes += bytes;
    void this.publisher
      .publish(messages, this.abandon)
      .then(
        () => this.published++,
        (error) => this.abandon.aborted || this.countFailure(messageOf(error)),
      )
      .finally(() => {
        this.pending--;
        this.pendingBytes -= bytes;
        this.onSettled?.();
      });
  }

  /** Publishes a simulator's messages until `signal` aborts. `rate` overrides the simulator's own. */
  async simulate(
    simulator: Simulator,
    rate: number | undefined,
    topicFor: (topic: string) => string,
  ): Promise<void> {
    const next = simulator.start(SIMULATOR_SEED);
    for (;;) {
      await this.turn(1_000 / (rate ?? simulator.rate));
      if (this.signal.aborted) return;
      const message = await next(systemClock.now());
      if (message) this.publish([{ topic: topicFor(message.topic), payload: message.payload }]);
    }
  }

  countFailure(problem: string): void {
    if (++this.failed <= PROBLEMS_LOGGED) this.log('warn', problem);
  }

  async drain(): Promise<void> {
    while (this.pending > 0) await this.nextSettled();
  }

  private nextSettled(): Promise<void> {
    return new Promise((resolve) => (this.onSettled = resolve));
  }
}
