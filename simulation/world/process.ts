import type { Cancel, Clock } from '../../src/platform/clock.js';
import type { Scheduler } from './scheduler.js';

const WALL_CLOCK_START = Date.UTC(2030, 0);

/** One life of a program. A dead one's code may run on to the end of its event, but touches nothing. */
export class Process {
  alive = true;
  /** The real time that its events take, counted once it is set. They never wait, so it is all CPU time. */
  cpuMs: number | undefined;
  readonly clock: Clock;
  private readonly exitHandlers: (() => void)[] = [];
  private backlog: (() => void)[] | undefined;
  private fuse = Infinity;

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

  /** It never resolves if the process dies first. */
  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.after(ms, resolve));
  }

  /** Call it before each effect on the outside world, which must not happen if it gives false. */
  mayAct(): boolean {
    if (this.fuse-- === 0) this.kill();
    return this.alive;
  }

  /** Dies between two of its effects, which may be in the middle of a function. */
  killAfter(effects: number): void {
    this.fuse = effects;
  }

  defuse(): void {
    this.fuse = Infinity;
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
