import type { Origin } from '../../runtime/tuple.js';

/** Arrival times, from `from` up to but not including `to`. */
export interface Range {
  from: number;
  to: number;
}

/** One result of a window's step. */
export interface WindowId {
  step: string;
  key: string;
  start: number;
  end: number;
  revision: number;
}

/** The origin of a window's result, and of all that later steps make of it, names the window. */
export interface ReplayOrigin extends Origin {
  readonly window?: WindowId;
}

export type Side = 'before' | 'inside' | 'after';

export const sideOf = ({ from, to }: Range, at: number): Side =>
  at < from ? 'before' : at < to ? 'inside' : 'after';
