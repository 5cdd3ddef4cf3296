// What flows between tasks. User code sees only a tuple's value.

/** The logged record, or the timer, that caused a tuple. */
export interface Origin {
  /** Names one opening of one log, so that a position reused after a power cut is another origin. */
  readonly log: string;
  readonly position: number;
  /** When it was logged, on the cluster's clock. */
  readonly at: number;
  /** In the test harness, whose clock stands still: the time that keeps it apart from other records. */
  readonly arrival?: number;
}

export class Tuple {
  /** How many results the task that holds it has emitted for it. */
  emitted = 0;
  /** It has no key, and went to one of a step's parallel instances only. */
  isSpread = false;
  /** Its value is not an input of the step that holds it, but a timer or a part of its state. */
  isInternal = false;
  /** Its value is what this RxJS operator of the step had held and released, and goes on from there. */
  heldBy: string | undefined = undefined;
  /** The tuple of which it is one part, as `mergeMap` makes them. An error rejects that one. */
  whole: Tuple | undefined = undefined;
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

/** Everything before it belongs to checkpoint `barrier`. After a final one, nothing follows in this epoch. */
export interface Barrier {
  barrier: number;
  final: boolean;
}

/** Nothing that was logged before this time is still to come. */
export interface Watermark {
  watermark: number;
}

export type Item = Tuple | Barrier | Watermark;

/** Where a task sends to. Sending always succeeds: a full outlet holds its sender back afterwards. */
export interface OutputChannel {
  send(item: Item): void;
}

/** The branch of a tuple's `n`th result in the step that `salt` stands for. Siblings never collide. */
export function forkBranch(branch: number, salt: number, n: number): number {
  return (Math.imul(branch ^ salt, 0x9e3779b1) + n) | 0;
}

const SCALAR_BYTES = 8;

const MAX_VISITS = 64;

/** A quick estimate of a value's size. It takes a collection's first element as typical. */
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
