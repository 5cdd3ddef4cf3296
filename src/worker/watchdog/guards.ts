/** How long steps may keep their node's thread. */
export interface HangTerms {
  /** In CPU time. */
  limitMs: number;
  /** A crash now would get a record rejected, so the limit must not be shortened. */
  isVerdict: boolean;
}

/** The node's side of its watchdog. */
export class Guards {
  /** Those that suit all its deployments, or none if it has none. */
  private terms: HangTerms | undefined;
  private readonly held = new Set<HangTerms>();

  constructor(private readonly tell: (terms: HangTerms | undefined) => void) {}

  /** Shows the watchdog that the event loop runs, and gives it the terms. */
  answer(): void {
    this.tell(this.terms);
  }

  /** Has the node watched on these terms until `signal` aborts. */
  add(terms: HangTerms, signal: AbortSignal): void {
    this.held.add(terms);
    this.onChange();
    signal.addEventListener('abort', () => {
      this.held.delete(terms);
      this.onChange();
    });
  }

  private onChange(): void {
    const all = [...this.held];
    const limitMs = Math.max(...all.map((terms) => terms.limitMs));
    this.terms = all.length > 0 ? { limitMs, isVerdict: all.some(({ isVerdict }) => isVerdict) } : undefined;
    this.answer();
  }
}
