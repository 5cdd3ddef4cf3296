import type {
  CoordinatorApi,
  Discard,
  Assignment,
  Installed,
  Invitation,
  NodeApi,
} from '../protocol/membership.js';
import type { BarrierOrder, CommitOrder, DeployOrder, EpochRef, TaskRef } from '../protocol/regions.js';
import { RemoteTables } from '../protocol/tables.js';
import type { Worker } from '../checkpoint/plan.js';
import type { TableArchive } from '../stores/checkpoints/tables.js';
import type { Letter } from '../api/letter.js';
import { RpcConnection } from '../transport/rpc.js';
import type { Endpoint, Peer } from '../transport/endpoint.js';

/** One node, from its invitation until it is given up. */
export class WorkerSession implements Worker {
  readonly connection: RpcConnection<NodeApi>;
  /** Those of the node's own checkpoint store. */
  readonly tables: RemoteTables;
  lost = false;
  /** It has sent a heartbeat. */
  confirmed = false;
  /** Counted only while the coordinator could have heard it. */
  silentMs = 0;
  /** When its newest report was sent, on its own clock. */
  reportedAt = -Infinity;
  /** Set once it has loaded the topology: the standalone parts whose checkpoints it has. */
  held: string[] | undefined;
  installed: Installed | undefined;
  /** The topology leaves nothing behind on it unasked, so it may be given duties. */
  isAdmitted = false;
  /** Goes with its first duties. */
  discard: Discard | undefined;
  /** What it has taken up, and whether more is on its way. */
  duties: Assignment | undefined;
  busy = false;

  constructor(
    endpoint: Endpoint,
    readonly node: string,
    readonly peer: Peer,
    readonly invitation: Invitation,
    api: CoordinatorApi,
    ownTables: TableArchive,
  ) {
    const id = `${endpoint.self.incarnation}${invitation.session}`;
    this.connection = new RpcConnection(endpoint, peer, id, api);
    this.tables = new RemoteTables(endpoint, peer, id, () => ownTables);
  }

  deploy(order: DeployOrder): Promise<void> {
    return this.connection.call('deploy', order);
  }

  start(epoch: EpochRef): void {
    this.connection.notify('start', epoch);
  }

  barrier(order: BarrierOrder): void {
    this.connection.notify('barrier', order);
  }

  commit(order: CommitOrder): void {
    this.connection.notify('commit', order);
  }

  proceed(order: TaskRef): void {
    this.connection.notify('proceed', order);
  }

  redeliver(order: TaskRef & { letters: Letter[] }): Promise<void> {
    return this.connection.call('redeliver', order);
  }

  stop(epoch: EpochRef): void {
    this.connection.notify('stop', epoch);
  }

  close(): void {
    this.lost = true;
    this.connection.close();
    this.tables.close();
  }
}
