import type {
  CoordinatorApi,
  Discard,
  Assignment,
  Installed,
  Invitation,
  NodeApi,
} from '../../protocol/membership.js';
import { RemoteSSTables } from '../../protocol/sstables.js';
import type { Worker } from '../../checkpoint/plan.js';
import type { SSTableStorage } from '../../stores/checkpoints/sstables.js';
import type { Parallelism } from '../../api/execution-graph.js';
import { RpcConnection } from '../../transport/rpc.js';
import type { Endpoint, Peer } from '../../transport/endpoint.js';

/** The coordinator's session with one node, from the invitation until the node is declared lost. */
export class WorkerSession implements Worker {
  readonly connection: RpcConnection<NodeApi>;
  /** The SSTables in the node's own checkpoint store. */
  readonly tables: RemoteSSTables;
  lost = false;
  /** The node has sent a heartbeat. */
  confirmed = false;
  /** Time since the last heartbeat, counted only while the coordinator could have received one. */
  silentMs = 0;
  /** When the newest work report was sent, on the node's clock. */
  reportedAt = -Infinity;
  /** The parts whose checkpoints the node holds. Undefined until it has loaded the topology. */
  heldParts: string[] | undefined;
  installed: Installed | undefined;
  /** The node has passed `StateMigration`'s checks, so it may be given an assignment. */
  isAdmitted = false;
  /** Sent with the first assignment. */
  discard: Discard | undefined;
  /** The assignment that the node has accepted. */
  assignment: Assignment | undefined;
  /** The numbers of instances that the node was last sent for its standalone regions. */
  parallelism: Parallelism | undefined;
  /** An admission or an assignment is in progress. */
  busy = false;

  constructor(
    endpoint: Endpoint,
    readonly node: string,
    readonly peer: Peer,
    readonly invitation: Invitation,
    api: CoordinatorApi,
    ownTables: SSTableStorage,
  ) {
    const id = `${endpoint.self.incarnation}${invitation.session}`;
    this.connection = new RpcConnection(endpoint, peer, id, api);
    this.tables = new RemoteSSTables(endpoint, peer, id, () => ownTables);
  }

  readonly deploy: Worker['deploy'] = (order) => this.connection.call('deploy', order);
  readonly start: Worker['start'] = (epoch) => this.connection.notify('start', epoch);
  readonly pause: Worker['pause'] = (epoch) => this.connection.notify('pause', epoch);
  readonly barrier: Worker['barrier'] = (order) => this.connection.notify('barrier', order);
  readonly commit: Worker['commit'] = (order) => this.connection.notify('commit', order);
  readonly resume: Worker['resume'] = (order) => this.connection.notify('resume', order);
  readonly redeliver: Worker['redeliver'] = (order) => this.connection.call('redeliver', order);
  readonly stop: Worker['stop'] = (epoch) => this.connection.notify('stop', epoch);

  close(): void {
    this.lost = true;
    this.connection.close();
    this.tables.close();
  }
}
