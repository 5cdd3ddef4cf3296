// A window is open, then kept for late data to amend, and then closed for good. A `Layout` says which windows a
// tuple is in.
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
  /** The key's `tuples` when this window last took one. */
  used: number;
  /** That of its next result. It is absent until one is out. */
  revision?: number;
  /** The results that are out for it under other bounds. */
  replaces?: Span[];
  /** In arrival time, while it is kept and has nothing to send. */
  expiresAt?: number;
}

/** One key's windows, but for the kept ones. */
export interface Timeline {
  /** In order of time. */
  open: Window[];
  /** The time that is closed for good. */
  closed: Span[];
  tuples: number;
  /** No kept window ends after this. */
  keptUntil?: number;
  /** No kept window is longer than this. */
  longestKeptMs?: number;
}

/** How a layout reaches kept windows, for one tuple. */
export interface Reopener {
  /** Whether this tuple may amend one. */
  allowed: boolean;
  get(name: string): Window | undefined;
  remove(window: Window): void;
}

/** `amended`: the tuple only changed results that are out. `late`: it is in no window. */
export type Outcome = 'added' | 'amended' | 'late';

export interface WindowAssigner {
  /** The longest that a tuple's window can last after it. */
  reachMs: number;
  /** The least time from the start of one window to the next. */
  stepMs: number;
  /** Folds the tuple into each of its windows that can take it, and moves the kept ones among them to `open`. */
  add(timeline: Timeline, kept: Reopener, value: Timed, aggregate: AnyAggregate): Outcome;
  /** The time that closing this window uses up. Those of different windows do not overlap. */
  claimOf(window: Span): Span;
  /** Unique among a key's windows. Stored state depends on it. */
  nameOf(window: Span): string;
}
