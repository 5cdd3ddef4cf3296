/** How long steps may keep their node's thread. */
export interface HangLimit {
  /** In CPU time. */
  limitMs: number;
  /** A crash now would get a record rejected, so the limit must not be shortened. */
  isLastAttempt: boolean;
}

/** The node's side of its watchdog. */
export class WatchdogClient {
  /** The most lenient of the active limits, or `undefined` while no region runs. */
  private limit: HangLimit | undefined;
  private readonly active = new Set<HangLimit>();

  constructor(private readonly send: (limit: HangLimit | undefined) => void) {}

  /** Shows the watchdog that the event loop runs, and gives it the present limit. */
  answer(): void {
    this.send(this.limit);
  }

  /** Has the node watched under this limit until `signal` aborts. */
  add(limit: HangLimit, signal: AbortSignal): void {
    this.active.add(limit);
    this.onChange();
    signal.addEventListener('abort', () => {
      this.active.delete(limit);
      this.onChange();
    });
  }

  private onChange(): void {
    const all = [...this.active];
    const limitMs = Math.max(...all.map((limit) => limit.limitMs));
    this.limit =
      all.length > 0 ? { limitMs, isLastAttempt: all.some(({ isLastAttempt }) => isLastAttempt) } : undefined;
    this.answer();
  }
}
