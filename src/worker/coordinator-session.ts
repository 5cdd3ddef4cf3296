// The node's side of the lease. Its invariants:
// - Only the ack of a heartbeat renews the lease, and only to `timeoutMs` after that heartbeat was sent. The
//   coordinator counts the same time-out from when the heartbeat arrived, which is later. So the lease ends here
//   before the coordinator can declare this node dead and give its tasks to another.
// - The lease is measured on the node's monotonic clock, so a step of either wall clock cannot extend it.
// - A session starts without a lease and loses it on closing. An ack from any other session is ignored.
// - Without the lease, the sinks of the coordinator's regions do not write and no work is reported. Sources go on
//   logging, and standalone regions need no lease.
import { isDeepStrictEqual } from 'node:util';
import type { Cancel } from '../platform/clock.js';
import {
  type Heartbeat,
  type JobReport,
  HEARTBEATS_PER_TIMEOUT,
  type CoordinatorApi,
  type HeartbeatAck,
  type Invitation,
  type NodeApi,
  PORTS,
} from '../protocol/membership.js';
import type { RegionReports } from '../protocol/regions.js';
import { compressionFrom } from '../protocol/compression.js';
import { RemoteSSTables } from '../protocol/sstables.js';
import { type SSTableStorage, sstablesIn } from '../stores/checkpoints/sstables.js';
import { RpcConnection } from '../transport/rpc.js';
import type { Endpoint, Peer } from '../transport/endpoint.js';
import type { WorkerContext } from './context.js';
import type { DriverHandle } from './region-tasks.js';

/** The first heartbeats come quickly, to set the cluster clock. */
const FIRST_HEARTBEATS = 8;
const FIRST_HEARTBEAT_MS = 100;
const SOON_MS = 20;

export interface SessionHandlers {
  createApi(session: CoordinatorSession): NodeApi;
  nodeReport(): Pick<Heartbeat, 'node' | 'otherJobs'>;
  workReport(): JobReport | undefined;
  /** The tables of the node's own checkpoint store, which the coordinator may fetch. */
  localTables(): Promise<SSTableStorage>;
}

/** One session with a coordinator: its calls, its heartbeats, and the lease that their acks renew. */
export class CoordinatorSession implements DriverHandle {
  /** Whether the job that runs here came from this session, and was not left by an earlier one. */
  hasAssigned = false;
  readonly connection: RpcConnection<CoordinatorApi>;
  readonly reports: RegionReports = {
    changed: (epoch) => this.connection.notify('changed', epoch),
    lettersFull: (report) => this.connection.notify('lettersFull', report),
    snapshot: (report) => this.connection.notify('snapshot', report),
    failed: (report) => this.connection.notify('failed', report),
  };
  readonly tables: SSTableStorage;
  private readonly endpoint: Endpoint;
  private readonly remoteTables: RemoteSSTables;
  private leaseEnd = -Infinity;
  private heartbeatsSent = 0;
  private nextHeartbeat: { at: number; cancel: Cancel } | undefined;
  private latest: { report: JobReport; firstSentAt: number; isDelivered: boolean } | undefined;

  constructor(
    { endpoint, checkpoints, node }: WorkerContext,
    readonly peer: Peer,
    readonly invitation: Invitation,
    private readonly handlers: SessionHandlers,
  ) {
    const id = `${peer.incarnation}${invitation.session}`;
    this.endpoint = endpoint;
    this.peer = { ...peer, compress: invitation.settings.compress || compressionFrom(node, endpoint.self) };
    this.connection = new RpcConnection(endpoint, this.peer, id, handlers.createApi(this));
    this.remoteTables = new RemoteSSTables(endpoint, this.peer, id, () => handlers.localTables());
    this.tables = checkpoints ? sstablesIn(checkpoints) : this.remoteTables;
    this.heartbeatWithin(0);
  }

  holdsLease(): boolean {
    return this.endpoint.clock.monotonic() < this.leaseEnd;
  }

  onHeartbeatAck({ sentAt }: HeartbeatAck): void {
    const hadLease = this.holdsLease();
    this.leaseEnd = Math.max(this.leaseEnd, sentAt + this.invitation.settings.timeoutMs);
    if (this.latest && sentAt >= this.latest.firstSentAt) this.latest.isDelivered = true;
    if (!hadLease && this.holdsLease()) this.heartbeatSoon();
  }

  heartbeatSoon(): void {
    if (this.nextHeartbeat) this.heartbeatWithin(SOON_MS);
  }

  close(): void {
    this.nextHeartbeat?.cancel();
    this.nextHeartbeat = undefined;
    this.leaseEnd = -Infinity;
    this.connection.close();
    this.remoteTables.close();
  }

  private heartbeatWithin(ms: number): void {
    const { clock } = this.endpoint;
    const at = clock.monotonic() + ms;
    if (this.nextHeartbeat && this.nextHeartbeat.at <= at) return;
    this.nextHeartbeat?.cancel();
    this.nextHeartbeat = { at, cancel: clock.after(ms, () => this.sendHeartbeat()) };
  }

  private sendHeartbeat(): void {
    const { session, settings } = this.invitation;
    const [ofNode, work] = [this.handlers.nodeReport(), this.undeliveredReport()];
    const isIdle = !!this.latest?.isDelivered;
    const periodMs = settings.timeoutMs / HEARTBEATS_PER_TIMEOUT[isIdle ? 'idle' : 'busy'];
    const sentAt = this.endpoint.clock.monotonic();
    // Idle jobs beat at the same moments, so that a shared node and its broker wake once for them all.
    const sharedMs = periodMs - (sentAt % periodMs);
    const waitMs = isIdle && sharedMs > SOON_MS ? sharedMs : periodMs;
    this.nextHeartbeat = undefined;
    this.heartbeatWithin(
      ++this.heartbeatsSent < FIRST_HEARTBEATS ? Math.min(FIRST_HEARTBEAT_MS, waitMs) : waitMs,
    );
    this.endpoint.send(this.peer, PORTS.heartbeat, { session, sentAt, ...ofNode, work } satisfies Heartbeat);
  }

  /** The work report, unless the coordinator is known to have an equal one. */
  private undeliveredReport(): JobReport | undefined {
    const report = this.holdsLease() ? this.handlers.workReport() : undefined;
    // If this heartbeat carries no report, its ack must not mark an earlier report as delivered.
    if (!report) return (this.latest = undefined);
    if (!this.latest || !isDeepStrictEqual(report, this.latest.report))
      this.latest = { report, firstSentAt: this.endpoint.clock.monotonic(), isDelivered: false };
    return this.latest.isDelivered ? undefined : report;
  }
}
