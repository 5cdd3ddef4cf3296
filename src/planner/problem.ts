// What goes into the planner and what comes out. All times share one unit, which Freshet takes to be ms.
import { FreshetError } from '../platform/errors.js';

/** An amount of one unnamed resource, or of several named ones, such as `{ cpu: 0.4, ram: 120 }`. */
export type Resources = number | Record<string, number>;

export interface Device {
  id: string;
  /** A resource that is not given is unlimited. */
  capacity?: Resources;
}

/** A link goes both ways. */
export interface Link {
  from: string;
  to: string;
  latency: number;
  /** Bytes per unit of time, shared by both directions. */
  bandwidth?: number;
}

/** One way to run an operator. */
export interface Configuration {
  device: string;
  implementation?: string;
  cost: number;
  /** Replaces the operator's own `load`. */
  load?: Resources;
  /** Multiplies the `bytes` of the operator's outgoing edges. Default 1. */
  outputFactor?: number;
}

/** An operator may run as any entry of `costs` (by device) or of `configurations`. */
export interface Operator {
  id: string;
  costs?: Record<string, number>;
  configurations?: Configuration[];
  load?: Resources;
  /** How much its `R` counts in a plan's cost under `sum`. Default 1 for a sink, and 0 for the others. */
  weight?: number;
  /** Read by the Governor baseline alone. By default, an operator with several inputs is blocking. */
  blocking?: boolean;
}

export interface Edge {
  from: string;
  to: string;
  /** The size of a tuple. Each link that it crosses adds `bytes / bandwidth` to the latency. */
  bytes?: number;
  /** Tuples per unit of time. On each link, `rate × bytes` in total must fit the bandwidth. */
  rate?: number;
  /** Replaces the problem's `hopCost`. */
  hopCost?: number;
  /**
   * Under `sum`, multiplies what this edge adds to the `R` of `to`. Default 1. If the weights of an
   * operator's inputs are their shares of its tuples, its `R` is the mean latency of those tuples.
   */
  weight?: number;
}

export interface Problem {
  version?: 1;
  description?: string;
  devices: Device[];
  links?: Link[];
  operators: Operator[];
  edges?: Edge[];
  /** Added once to each edge whose operators are on different devices. */
  hopCost?: number;
  /** No device passes tuples on, so each two that can run operators need a link of their own. */
  direct?: boolean;
}

export interface Join extends Pick<Device, 'capacity'> {
  join: string;
  links: Link[];
  /** By operator. */
  costs?: Record<string, number>;
}

export type Change = { scale: string; by: number } | { leave: string } | Join;

/** `max` costs a plan by its critical path, and `sum` by all its paths together. */
export type Aggregate = 'max' | 'sum';

/** The device of each operator. */
export type Placement = Record<string, string>;

export type Limit = 'time' | 'memory' | 'iterations';

export interface Plan {
  cost: number;
  placement: Placement;
  /** By operator, for those whose chosen configuration names one. */
  implementations?: Record<string, string>;
  /** Partial plans taken from the queue; for exhaustive search, complete plans tried. */
  iterations: number;
  /** Partial plans kept from the search before a change, whose children were estimated again. */
  revisited?: number;
  /** Whether the algorithm proved that no plan costs less. */
  optimal: boolean;
  lowerBound: number;
  stoppedBy?: Limit;
  ms: number;
}

/** The largest problem accepted. */
export const LIMITS = {
  devices: 10_000,
  links: 200_000,
  operators: 500,
  edges: 2_000,
  configurations: 500_000,
  /** Of one operator on one device. */
  implementations: 16,
  resources: 8,
  /**
   * Edges × (devices + links), with an edge counted once for each `outputFactor` of its sender: the work of
   * one iteration, which the time limit cannot interrupt.
   */
  work: 10_000_000,
  nameLength: 256,
  number: 1e15,
  /** The weights of all paths from one operator to the end, which multiply along a path. */
  pathWeight: 1e250,
  /** Of the JSON, in a file or a request. */
  bytes: 32 * 2 ** 20,
} as const;

/**
 * Why there is no plan: the input is `invalid`, the network is `split`, there is too little `capacity`,
 * or the search met a `limit` before it found any plan that fits.
 */
export type PlanningFailure = 'invalid' | 'split' | 'capacity' | 'limit';

export class PlanningError extends FreshetError {
  constructor(
    message: string,
    readonly reason: PlanningFailure = 'invalid',
  ) {
    super(message);
  }
}
