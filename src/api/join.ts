// The options of joins, and the step that a join becomes. `runtime/join` has the joins themselves.
import { ignoreElements } from 'rxjs';
import { z } from 'zod';
import type { OperatorStep, Step } from './graph.js';
import { operatorOptions } from './options.js';
import { defineOperator } from './parts.js';

/** What a join takes: any value with an event time, in ms. */
export interface Timed {
  readonly time: number;
}

export type Side = 'left' | 'right';

const span = z.number().min(0);
const limit = span.or(z.literal(Infinity));

const anyJoin = operatorOptions.omit({ implementation: true }).extend({
  /** How long a tuple waits for the other input while that is flowing. Default 5,000. */
  waitMs: span.default(5_000),
  /** An input that is connected, has no backlog and has been silent this long holds nothing back. Default 5,000. */
  idleMs: limit.default(5_000),
  /** How long a tuple waits for an input that is disconnected or away. Default one day. */
  maxWaitMs: limit.default(86_400_000),
  /** How long old tuples are kept for partners that come late. Default one hour. */
  historyMs: span.default(3_600_000),
});

export const joinLatestOptions = anyJoin.extend({
  /** How far out of order a key's right tuples may be, in event time. Default 0. */
  latenessMs: limit.default(0),
});

export const joinWithinOptions = anyJoin.extend({
  /** Two tuples are a pair if their times differ by at most this much. */
  withinMs: span,
  /** Also combine each tuple of this side that finds no partner, with `undefined`. */
  unmatched: z.enum(['left', 'right', 'both']).optional(),
});

export type JoinLatestOptions = z.input<typeof joinLatestOptions>;
export type JoinWithinOptions = z.input<typeof joinWithinOptions>;

interface JoinSides {
  combine(left: unknown, right: unknown): unknown;
  /** The step's first inputs make up the left side, and the rest the right. */
  leftInputs: number;
}

export type LatestSpec = JoinSides & { kind: 'joinLatest' } & z.output<typeof joinLatestOptions>;
export type WithinSpec = JoinSides & { kind: 'joinWithin' } & z.output<typeof joinWithinOptions>;
export type JoinSpec = LatestSpec | WithinSpec;

/** A join's task gives its input to the join, so the operator's pipe has nothing to do. */
export function joinOperator(join: JoinSpec): OperatorStep['operator'] {
  const { kind, ttlMs, maxKeys } = join;
  const state = { timers: true, ...(ttlMs && { ttlMs }), ...(maxKeys && { maxKeys }) };
  return { ...defineOperator(kind, { state, implementations: { join: () => ignoreElements() } }), join };
}

export const joinOf = (step: Step): JoinSpec | undefined =>
  step.kind === 'operator' ? step.operator.join : undefined;
