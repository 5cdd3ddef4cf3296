// What the coordinator asks of whatever decides where tasks run.
import type { Clock } from '../../platform/clock.js';
import type { Notice } from '../../protocol/membership.js';
import type { Status } from '../../protocol/status.js';
import type { Topology } from '../../api/graph.js';
import type { Unit } from '../../api/execution-graph.js';
import type { Member } from '../member.js';

export interface PlacementRequest {
  /** Those that can run now, each after its inputs. A buffer's input is absent while its writers cannot run. */
  units: Unit[];
  /** By unit: the nodes that may run its tasks. Logs and standalone regions have exactly one. */
  allowed: Map<string, Member[]>;
  /** Every node that can take tasks. */
  nodes: Member[];
}

export interface Seat {
  node: string;
  implementation?: string;
}

/** By task id. */
export type Seats = Map<string, Seat>;

export interface Placement {
  locations: Seats;
  plan: Status['plan'];
  /** By sink step: its latency in ms. */
  predicted: Map<string, number>;
  /** Why it differs from the placement before it. */
  reason?: string;
}

export interface PlacerHost {
  readonly topology: Topology;
  readonly clock: Clock;
  /** Asks for `place` to be called again, because costs have changed. */
  replan(): void;
  notice(notice: Notice): void;
}

export interface Placer {
  /** A node has loaded the topology, and can be measured. */
  meet?(member: Member): void;
  /**
   * Called when nodes or units change, and after `replan`, never twice at once. Each task that it moves pauses
   * its region, and a region that has lost a node waits for the answer. A `FreshetError` ends a starting run.
   */
  place(request: PlacementRequest): Promise<Placement>;
  close(): void | Promise<void>;
}
