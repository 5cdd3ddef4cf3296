import type { StateView } from '../../state/view.js';
import type { NamedState } from '../../api/context.js';
import type { Side } from '../../api/join.js';
import type { Tuple } from '../tuple.js';
import type { InputProgress } from './input-progress.js';

/** The most tuples that a join emits in one turn, so that it does not delay backpressure and barriers. */
export const MAX_PER_TURN = 256;

/** A join's logic. It is called in the turn of a tuple, and its timers fire in turns of their own. */
export interface Join {
  /** The timers up to this time are due. */
  readonly timerTime: number;
  take(side: Side, tuple: Tuple, time: number): void;
}

/** What a join needs from its task. */
export interface JoinHost {
  readonly progress: Record<Side, InputProgress>;
  /** The current key's state. */
  readonly view: StateView;
  /** The state that belongs to no key. Present if the right side is broadcast. */
  readonly common: StateView | undefined;
  /** The right side comes from one log, along one path. */
  readonly isRightOrdered: boolean;
  currentKey(): string;
  /** Runs `action` on the state of another key. */
  withKey(key: string, action: () => void): void;
  /** Unlike `timer.wakeAt`, this takes a time that is before the current tuple's. */
  setTimer(timer: Pick<NamedState<unknown>, 'wakeAt'>, time: number | undefined): void;
  /** Emits what `combine` gives, with the key and id of `cause`. If it throws, `cause` becomes a dead letter. */
  emitCombined(left: unknown, right: unknown, cause: Tuple): void;
  reject(tuple: Tuple, reason: string): void;
  drop(reason: string): void;
}

/** The first whole ms after a tuple's arrival. */
export const after = (arrival: number): number => Math.floor(arrival) + 1;

export function showTime(time: number): string {
  return new Date(time).toJSON() ?? String(time);
}
