import type { Cancel, Clock } from '../../src/platform/clock.js';
import type { Scheduler } from './scheduler.js';

const WALL_CLOCK_START = Date.UTC(2030, 0);

/** One run of a program. A dead process's code may run on to the end of its event, but has no effects. */
export class Process {
  alive = true;
  /** The real time that its events take, counted once this is set. Events never wait, so all of it is CPU time. */
  cpuMs: number | undefined;
  readonly clock: Clock;
  private readonly exitHandlers: (() => void)[] = [];
  private backlog: (() => void)[] | undefined;
  private effectsLeft = Infinity;

  constructor(
    readonly name: string,
    private readonly scheduler: Scheduler,
    clockOffsetMs = 0,
  ) {
    const startedAt = scheduler.now;
    this.clock = {
      now: () => WALL_CLOCK_START + scheduler.now + clockOffsetMs,
      monotonic: () => scheduler.now - startedAt,
      after: (ms, action) => this.after(ms, action),
      defer: (action) => void this.after(0, action),
    };
  }

  get isPaused(): boolean {
    return !!this.backlog;
  }

  after(ms: number, action: () => void): Cancel {
    let cancelled = false;
    const cancel = this.scheduler.after(ms, () => this.handle(() => cancelled || action()));
    return () => {
      cancelled = true;
      cancel();
    };
  }

  /** Never resolves if the process dies first. */
  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.after(ms, resolve));
  }

  /** Call this before each effect on the outside world, and skip the effect if it gives false. */
  mayAct(): boolean {
    if (this.effectsLeft-- === 0) this.kill();
    return this.alive;
  }

  /** Kills the process after this many more effects, which may be in the middle of a function. */
  killAfter(effects: number): void {
    this.effectsLeft = effects;
  }

  cancelKill(): void {
    this.effectsLeft = Infinity;
  }

  kill(): void {
    if (!this.alive) return;
    this.alive = false;
    for (const handler of this.exitHandlers) handler();
  }

  onExit(handler: () => void): void {
    this.exitHandlers.push(handler);
  }

  /** As with SIGSTOP, or a blocked event loop. */
  pause(ms: number): void {
    if (this.backlog) return;
    const backlog = (this.backlog = []);
    this.scheduler.after(ms, () => {
      this.backlog = undefined;
      for (const action of backlog) this.after(0, action);
    });
  }

  private handle(action: () => void): void {
    if (!this.alive) return;
    if (this.backlog) return void this.backlog.push(action);
    if (this.cpuMs !== undefined) {
      const start = performance.now();
      this.scheduler.afterEvent = () => (this.cpuMs! += performance.now() - start);
    }
    action();
  }
}
