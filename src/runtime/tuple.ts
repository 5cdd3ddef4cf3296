// What flows between tasks. User code sees only a tuple's value.

/** The logged record, or the timer, that caused a tuple. */
export interface Origin {
  /** Identifies one opening of one log, so that a position reused after a power cut is a different origin. */
  readonly log: string;
  readonly position: number;
  /** When the record was logged, on the cluster's clock. */
  readonly at: number;
  /** A unique arrival time, set only by the test harness, whose clock stands still. */
  readonly arrival?: number;
}

export class Tuple {
  /** How many results the current task has emitted for this tuple. */
  emitted = 0;
  /** The tuple has no key, and went to only one of the step's parallel instances. */
  isSpread = false;
  /** The value is a timer or a piece of the step's state, not an input. */
  isInternal = false;
  /**
   * Where in its step a dead letter of this tuple goes back in: after the RxJS operator with this id, which had held
   * the value, or at this side of a join.
   */
  heldBy: string | undefined = undefined;
  /** The input from which `mergeMap` or the like split this tuple. An error rejects that input. */
  whole: Tuple | undefined = undefined;
  /** The tuple is an input that has so far led to nothing. */
  isUnused = false;
  queuedAt = 0;
  weight = 0;

  constructor(
    readonly value: unknown,
    readonly key: string,
    readonly origin: Origin,
    /** Tells apart the tuples that share an origin. */
    readonly branch: number,
  ) {}

  get id(): string {
    const { log, position } = this.origin;
    return this.branch === 0 ? `${log}-${position}` : `${log}-${position}-${this.branch >>> 0}`;
  }
}

/** A tuple for a timer or a piece of state, with the key and id of `cause`. */
export function internalTuple(value: unknown, cause: Pick<Tuple, 'key' | 'origin' | 'branch'>): Tuple {
  const tuple = new Tuple(value, cause.key, cause.origin, cause.branch);
  tuple.isInternal = true;
  return tuple;
}

/** Everything before a barrier belongs to checkpoint number `barrier`. A final barrier ends the epoch. */
export interface Barrier {
  barrier: number;
  final: boolean;
}

/** How far a stream has got, in arrival time. */
export interface Progress {
  /** Nothing that was logged before this time is still to come. */
  readonly watermark: number;
  /**
   * Nor is anything that was sent to a source before this time. It stands still while a source is disconnected, away
   * or taking in a broker's queue. A log gives -Infinity for that.
   */
  readonly complete: number;
}

export const NO_PROGRESS: Progress = { watermark: -Infinity, complete: -Infinity };

/** Where a step depends on watermarks, one comes before each record that arrived this long after the last. */
export const PROMPT_WATERMARK_MS = 20;

/** The allowance for a message on its way to a source. Without it, two that are sent together would race. */
const TRANSIT_MS = 250;

export function sourceProgress(time: number, isBehind: unknown): Progress {
  return { watermark: time, complete: isBehind ? -Infinity : time - TRANSIT_MS };
}

/** The fields of `Progress`. All but the first are sent only towards steps that depend on watermarks. */
export interface Watermark {
  watermark: number;
  complete?: number;
  /** The latest arrival time among the tuples that the sender has sent on this edge, to any instance. */
  activeAt?: number;
}

/** Sent once in an epoch, behind the input that was already in the logs when the epoch began. */
export interface CaughtUp {
  caughtUp: true;
}

export type Item = Tuple | Barrier | Watermark | CaughtUp;

/** The sending end of a channel. `send` always succeeds; a full channel then holds its sender back. */
export interface OutputChannel {
  send(item: Item): void;
}

/** The branch of a tuple's `n`th result. `salt` identifies the step. Results of one tuple never collide. */
export function forkBranch(branch: number, salt: number, n: number): number {
  return (Math.imul(branch ^ salt, 0x9e3779b1) + n) | 0;
}

const SCALAR_BYTES = 8;

const MAX_VISITS = 64;

/** A quick estimate of a value's size in bytes, which takes a collection's first element as typical. */
export function sizeOf(value: unknown, visited: object[] = []): number {
  if (typeof value === 'string') return value.length;
  if (typeof value !== 'object' || value === null) return SCALAR_BYTES;
  if (ArrayBuffer.isView(value)) return value.byteLength;
  if (visited.includes(value) || visited.push(value) > MAX_VISITS) return SCALAR_BYTES;
  if (Array.isArray(value)) return value.length * sizeOf(value[0], visited);
  if (value instanceof Map || value instanceof Set)
    return value.size * sizeOf(value.values().next().value, visited);
  let size = 0;
  for (const field in value) size += sizeOf((value as Record<string, unknown>)[field], visited);
  return size;
}

/** A queue is full at this weight: about 2,000 small tuples, or 1 MB. */
export const QUEUE_WEIGHT = 2 ** 20;

const LEAST_WEIGHT = 512;

export function weightOf(tuple: Tuple): number {
  return (tuple.weight ||= Math.max(LEAST_WEIGHT, sizeOf(tuple.value)));
}
