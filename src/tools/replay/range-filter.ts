import { ensure } from '../../platform/collections.js';
import type { Coverage } from './coverage.js';
import { type Range, type ReplayOrigin, type Side, sideOf, type WindowId } from './range.js';
import type { Spool } from './spool.js';

const ONLY = { before: ['before'], inside: ['inside'], after: ['after'] } as const;

/** The windows of one step that were left out for one reason, and the event time that they span. */
export interface LeftOut {
  step: string;
  reason: 'cut' | 'lost';
  count: number;
  start: number;
  end: number;
}

/** Decides which results belong to the range: a window by all of its input, and any other by its cause's arrival. */
export class RangeFilter {
  /** By step. */
  readonly coverages = new Map<string, Coverage>();

  constructor(
    private readonly range: Range,
    private readonly windows: Spool<WindowId>,
  ) {}

  /** For a window, the answer can still change from yes to no, until all input has been read. */
  belongs({ window, at }: ReplayOrigin): boolean {
    return window
      ? this.coverageOf(window).classify(window) === 'whole'
      : sideOf(this.range, at) === 'inside';
  }

  /** On which sides of the range the input that made a tuple arrived. */
  sidesOf({ window, at }: ReplayOrigin): readonly Side[] {
    if (!window) return ONLY[sideOf(this.range, at)];
    const status = this.coverageOf(window).classify(window);
    if (status === 'whole') return ONLY.inside;
    return status === 'outside' ? ONLY.before : ['before', 'inside'];
  }

  /** Records a window that its step emits. Says whether it may go on to later steps, if only to warm their state. */
  passes(window: WindowId): boolean {
    const coverage = this.coverageOf(window);
    if (coverage.classify(window) !== 'outside') this.windows.push(window);
    return !coverage.lacksInput(window);
  }

  /** The windows that were left out. Call this when all input has been read. */
  leftOut(): LeftOut[] {
    const tallies = new Map<string, LeftOut>();
    for (const window of this.windows) {
      const { step, start, end } = window;
      const reason = this.coverageOf(window).classify(window);
      if (reason !== 'cut' && reason !== 'lost') continue;
      const tally = ensure(tallies, `${step} ${reason}`, () => ({ step, reason, count: 0, start, end }));
      tally.count++;
      tally.start = Math.min(tally.start, start);
      tally.end = Math.max(tally.end, end);
    }
    return [...tallies.values()];
  }

  async flush(): Promise<void> {
    for (const coverage of this.coverages.values()) await coverage.flush();
  }

  private coverageOf({ step }: WindowId): Coverage {
    return this.coverages.get(step)!;
  }
}
