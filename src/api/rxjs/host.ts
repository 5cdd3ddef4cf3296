import type { KeyedState } from '../context.js';

/** Runs an action as part of handling one tuple, whose key, time and id its results take. */
export type Turn = (action: () => void) => void;

/** What durable operators need of the task that runs them. */
export interface PipeHost {
  readonly context: {
    readonly key: string;
    readonly now: number;
    readonly state: KeyedState<unknown>;
    readonly signal: AbortSignal;
    drop(reason: string): void;
    warn(message: string): void;
  };
  isInTurn(): boolean;
  /** The turn of the tuple most likely to have caused a value that comes between turns. */
  lateTurn(value: unknown): Turn;
  /** A turn derived from the current one, with an id of its own. An error in it rejects `held`, if given. */
  fork(held?: { value: unknown; heldBy: string }): Turn;
  /** The turn of a timer of the current key. `cause` keeps ids apart where two are due at one time. */
  timerTurn(time: number, cause: number): Turn;
  /** A hash of the current tuple's id. */
  cause(): number;
  /** Brackets work that a barrier must wait for. */
  beginWork(): void;
  endWork(): void;
  onPressure(full: boolean): void;
  /** A timer on the wall clock. Returns what cancels it. */
  after(ms: number, action: () => void): () => void;
}
