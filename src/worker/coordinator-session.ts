import type { Cancel } from '../platform/clock.js';
import { encode } from '../platform/codec.js';
import {
  type Beat,
  BEATS_PER_TIMEOUT,
  type CoordinatorApi,
  type Echo,
  type Invitation,
  type NodeApi,
  PORTS,
} from '../protocol/membership.js';
import type { RegionReports } from '../protocol/regions.js';
import type { NodeReport, WorkReport } from '../protocol/reports.js';
import { RemoteTables } from '../protocol/tables.js';
import type { BlobStore } from '../stores/blob-store.js';
import { type TableArchive, tablesIn } from '../stores/checkpoints/tables.js';
import { RpcConnection } from '../transport/rpc.js';
import type { Endpoint, Peer } from '../transport/endpoint.js';
import type { Driver } from './deployment.js';

/** The first heartbeats come quickly, to set the clock. */
const FIRST_BEATS = 8;
const SOON_MS = 20;
const FIRST_BEAT_MS = 100;

export interface Reporter {
  nodeReport(): NodeReport;
  workReport(): WorkReport | undefined;
}

/** One session with a coordinator: its calls, its heartbeats, and the lease that their echoes renew. */
export class CoordinatorSession implements Driver {
  readonly connection: RpcConnection<CoordinatorApi>;
  readonly reports: RegionReports = {
    changed: (epoch) => this.connection.notify('changed', epoch),
    crowded: (report) => this.connection.notify('crowded', report),
    snapshot: (report) => this.connection.notify('snapshot', report),
    failed: (report) => this.connection.notify('failed', report),
  };
  readonly tables: TableArchive;
  private readonly remoteTables: RemoteTables;
  private leaseEnd = -Infinity;
  private beats = 0;
  private nextBeat: { at: number; cancel: Cancel } | undefined;
  /** The latest report, and whether the coordinator is known to have it. */
  private work: { bytes: Buffer; firstSentAt: number; echoed: boolean } | undefined;

  constructor(
    private readonly endpoint: Endpoint,
    readonly coordinator: Peer,
    readonly invitation: Invitation,
    api: NodeApi,
    private readonly reporter: Reporter,
    stores: { own(): Promise<TableArchive>; coordinators: BlobStore | undefined },
  ) {
    this.coordinator = { ...coordinator, compress: invitation.settings.compress };
    const id = `${coordinator.incarnation}${invitation.session}`;
    this.connection = new RpcConnection(endpoint, this.coordinator, id, api);
    this.remoteTables = new RemoteTables(endpoint, this.coordinator, id, () => stores.own());
    this.tables = stores.coordinators ? tablesIn(stores.coordinators) : this.remoteTables;
    this.beatWithin(0);
  }

  /** The lease runs from when a heartbeat left, so it ends before the coordinator can give this node up. */
  holdsLease(): boolean {
    return this.endpoint.clock.monotonic() < this.leaseEnd;
  }

  onEcho({ sentAt }: Echo): void {
    const hadLease = this.holdsLease();
    this.leaseEnd = Math.max(this.leaseEnd, sentAt + this.invitation.settings.timeoutMs);
    if (this.work && sentAt >= this.work.firstSentAt) this.work.echoed = true;
    if (!hadLease && this.holdsLease()) this.beatSoon();
  }

  beatSoon(): void {
    if (this.nextBeat) this.beatWithin(SOON_MS);
  }

  close(): void {
    this.nextBeat?.cancel();
    this.nextBeat = undefined;
    this.leaseEnd = -Infinity;
    this.connection.close();
    this.remoteTables.close();
  }

  private beatWithin(ms: number): void {
    const { clock } = this.endpoint;
    const at = clock.monotonic() + ms;
    if (this.nextBeat && this.nextBeat.at <= at) return;
    this.nextBeat?.cancel();
    this.nextBeat = { at, cancel: clock.after(ms, () => this.beat()) };
  }

  private beat(): void {
    const { session, settings } = this.invitation;
    const [node, work] = [this.reporter.nodeReport(), this.unheardWork()];
    const periodMs = settings.timeoutMs / BEATS_PER_TIMEOUT[this.work?.echoed ? 'idle' : 'busy'];
    this.nextBeat = undefined;
    this.beatWithin(++this.beats < FIRST_BEATS ? Math.min(FIRST_BEAT_MS, periodMs) : periodMs);
    const sentAt = this.endpoint.clock.monotonic();
    this.endpoint.send(this.coordinator, PORTS.beat, { session, sentAt, node, work } satisfies Beat);
  }

  private unheardWork(): WorkReport | undefined {
    const report = this.holdsLease() ? this.reporter.workReport() : undefined;
    if (!report) {
      // The echo of a beat without the report must not vouch for it.
      this.work = undefined;
      return undefined;
    }
    const bytes = encode(report);
    if (!this.work?.bytes.equals(bytes))
      this.work = { bytes, firstSentAt: this.endpoint.clock.monotonic(), echoed: false };
    return this.work.echoed ? undefined : report;
  }
}
