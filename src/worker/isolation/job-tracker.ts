// Knows whose code the main thread is running, on a node that several jobs share. Every callback and promise belongs
// to the job that created it, so this covers the topology's own code, its packages, and the engine's work for it.
import { AsyncLocalStorage, createHook } from 'node:async_hooks';

/** Told of each change of the running job. It is called inside an async hook, so it must be quick and must not throw. */
export type SwitchListener = (job: string | undefined, previous: string | undefined) => void;

export class JobTracker {
  /** The job of the latest callback in this turn of the event loop. */
  running: string | undefined;
  readonly listeners = new Set<SwitchListener>();
  isStarted = false;
  private readonly owner = new AsyncLocalStorage<string>();
  private isResetDue = false;

  /** Tracking slows every callback a little, so a node with one job does without. Earlier callbacks belong to no job. */
  start(): void {
    if (this.isStarted) return;
    this.isStarted = true;
    createHook({ before: () => this.switchTo(this.current) }).enable();
  }

  /** The job that the calling code belongs to. */
  get current(): string | undefined {
    return this.owner.getStore();
  }

  /** Runs `action`, and all that follows from it, as this job's. */
  run<T>(job: string, action: () => T): T {
    if (!this.isStarted) return action();
    this.switchTo(job);
    return this.owner.run(job, action);
  }

  private switchTo(job: string | undefined): void {
    const previous = this.running;
    if (job === previous) return;
    this.running = job;
    for (const listener of this.listeners) listener(job, previous);
    if (job === undefined || this.isResetDue) return;
    // One reset for each turn costs far less than one after each callback.
    this.isResetDue = true;
    setImmediate(() => {
      this.isResetDue = false;
      this.switchTo(undefined);
    });
  }
}
