// A window is first open, then kept so that late data can amend it, and finally closed. A `WindowAssigner` decides
// which windows a tuple belongs to.
import type { Aggregate } from './aggregate.js';
import type { Span } from './closed-spans.js';

/** What a window needs of a tuple. `sensor` names the device whose clock gave the time. */
export interface Timed {
  time: number;
  sensor?: string;
}

export type AnyAggregate = Aggregate<Timed, unknown, object>;

export interface Window extends Span {
  first: Timed;
  accumulator: unknown;
  /** The key's tuple count when this window was last updated. It finds the least recently used window. */
  used: number;
  /** The revision of the window's next result. Absent until the first result has been emitted. */
  revision?: number;
  /** The bounds under which results for this window were emitted earlier, if they have changed since. */
  replaces?: Span[];
  /** When the window can no longer be amended, in arrival time. Set while it is kept with no revision pending. */
  expiresAt?: number;
}

/** One key's open and closed windows. Kept windows are stored apart, in `KeptWindows`. */
export interface KeyedWindows {
  /** In order of time. */
  open: Window[];
  /** The ranges of event time whose results are final. */
  closed: Span[];
  tuples: number;
  /** No kept window ends after this. */
  keptUntil?: number;
  /** No kept window is longer than this. */
  longestKeptMs?: number;
}

/** An assigner's access to the kept windows while it adds one tuple. */
export interface Reopener {
  /** Whether this tuple may amend a kept window. */
  allowed: boolean;
  get(name: string): Window | undefined;
  remove(window: Window): void;
}

/**
 * `amended`: the tuple changed only windows that were already emitted. `late`: no window could take it any more.
 * `outside`: its time is between two shifts.
 */
export type Outcome = 'added' | 'amended' | 'late' | 'outside';

export interface WindowAssigner {
  /** The longest time from a tuple to the end of a window that holds it. */
  reachMs: number;
  /** The least time from the start of one window to the next. */
  stepMs: number;
  /**
   * For windows too long to wait their length for a silent device. By default, such a device is awaited until its clock
   * should have reached the window's end, which `endOf` gives, and for `graceMs` more.
   */
  deadline?: { endOf(time: number): number; graceMs: number };
  /** Folds the tuple into each of its windows that can take it, and moves the kept ones among them to `open`. */
  add(windows: KeyedWindows, kept: Reopener, value: Timed, aggregate: AnyAggregate): Outcome;
  /** The range of event time that becomes final when this window closes. The ranges of two windows never overlap. */
  finalRangeOf(window: Span): Span;
  /** More fields for the window's result. */
  labelsOf?: (window: Span) => object;
  /** Unique among a key's windows. Stored state depends on it. */
  nameOf(window: Span): string;
}
