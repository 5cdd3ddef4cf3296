// The interface between the scheduler and the strategy that decides where tasks run.
import type { Clock } from '../../platform/clock.js';
import type { Decision } from '../../protocol/decision.js';
import type { Notice } from '../../protocol/membership.js';
import type { Status } from '../../protocol/status.js';
import type { Graph } from '../../api/graph.js';
import type { Unit } from '../../api/execution-graph.js';
import type { Member } from '../membership/member.js';
import type { CostModel } from './cost-model.js';
import type { ResourceLoad } from './forecast.js';

export interface PlacementRequest {
  /** The units that can run now, each after its inputs. A buffer has no inputs while its writers cannot run. */
  units: Unit[];
  /** By unit: the nodes that may run its tasks. Logs and standalone regions have exactly one. */
  allowed: Map<string, Member[]>;
  /** The units whose input a standalone region handles. */
  standalone: ReadonlySet<string>;
  /** Every node that can take tasks, now or once it has been woken. */
  nodes: Member[];
}

export interface PlannedLocation {
  node: string;
  implementation?: string;
}

/** By task id. */
export type Locations = Map<string, PlannedLocation>;

export interface Placement {
  locations: Locations;
  plan: Status['plan'];
  /** By sink step: the predicted latency in ms. */
  predicted: Map<string, number>;
  /** Why this placement differs from the previous one. */
  reason?: string;
  decision?: Decision;
}

export interface PlacerHost {
  readonly topology: Graph;
  readonly clock: Clock;
  /** Asks for `place` to be called again, because costs have changed. */
  replan(): void;
  notice(notice: Notice): void;
}

export interface Placer {
  /** The measured rates and costs. */
  readonly costs?: Omit<CostModel, 'addProfile' | 'observe'>;
  /** Every resource that is asked for more than it may give, the fullest first. Refreshed about once a second. */
  readonly overloads?: readonly ResourceLoad[];
  /** A node has loaded the topology, and can be measured. */
  onNodeJoined?(member: Member): void;
  /**
   * Called when nodes or units change, and after `replan`, but never concurrently. Moving a task pauses its region,
   * and a region that has lost a node waits for the result. A `FreshetError` ends a starting run.
   */
  place(request: PlacementRequest): Promise<Placement>;
  close(): void | Promise<void>;
}
