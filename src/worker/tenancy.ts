import { Serial } from '../platform/async.js';
import type { Cancel } from '../platform/clock.js';
import type { Level } from '../platform/logger.js';
import { FreshetError, messageOf } from '../platform/errors.js';
import type { Echo, Invitation, NodeApi, NodeSettings } from '../protocol/membership.js';
import type { DeployOrder } from '../protocol/regions.js';
import type { NodeReport, WorkReport } from '../protocol/reports.js';
import type { MetadataFile } from '../stores/checkpoints/metadata-file.js';
import { ConnectionClosed } from '../transport/rpc.js';
import type { Peer } from '../transport/endpoint.js';
import type { LinkProbe } from '../transport/probe.js';
import { ActivityTracker, totalsOf } from './activity.js';
import { CoordinatorSession } from './coordinator-session.js';
import { ClusterClock } from './cluster-clock.js';
import { Deployments } from './deployments.js';
import type { WorkerContext, Uplink } from './installation.js';
import { type StoredAssignment, Workload } from './workload.js';

const LEASE_CHECK_MS = 500;

export interface TenancyOptions extends Pick<
  WorkerContext,
  'node' | 'platform' | 'endpoint' | 'dataDir' | 'folder'
> {
  job: string;
  clusterKey: Uint8Array;
  probe: LinkProbe;
  settings: NodeSettings;
  /** Given on a remote node. A local one shares its coordinator's clock, log and life. */
  record?: MetadataFile<StoredAssignment>;
  machineReport(): Omit<NodeReport, 'clock' | 'overloaded'>;
  onNewCoordinator(): void;
}

function addressesIn({ tasks }: DeployOrder): string[] {
  return tasks
    .flatMap(({ inputs, outputs }) => [...inputs, ...outputs.flatMap(({ channels }) => channels)])
    .flatMap(({ peer }) => peer?.address ?? []);
}

/** One topology's place on a node: its workload, and the coordinator that it now answers to, if any. */
export class Tenancy {
  attachment: CoordinatorSession | undefined;
  /** The addresses of its latest coordinator, and of the nodes that this one has linked it to. */
  readonly correspondents = new Set<string>();
  private readonly workload: Workload;
  private readonly clock: ClusterClock;
  private readonly activity = new ActivityTracker();
  /** Orders take effect in the order given, even where one of them takes time. */
  private readonly orders = new Serial();
  private deployments: Deployments | undefined;
  private settings: NodeSettings;
  private lastCoordinator: string | undefined;
  /** Whether the workload is this session's, and not what an earlier coordinator left. */
  private isAssigned = false;
  private cancelReopen: Cancel | undefined;

  constructor(private readonly options: TenancyOptions) {
    const { platform, clusterKey, record } = options;
    this.settings = options.settings;
    this.clock = new ClusterClock(platform.clock);
    const clock = record ? this.clock : platform.clock;
    this.workload = new Workload({ ...options, clock, uplink: this.createUplink() }, clusterKey, record);
    this.orders
      .run(() => this.workload.resume())
      .catch((error: unknown) => this.log('error', `cannot resume: ${messageOf(error)}`));
  }

  /** Says whether it is taken up. A coordinator that is in touch yields only to one that has fenced it. */
  accept(coordinator: Peer, invitation: Invitation): boolean {
    const current = this.attachment;
    if (current?.coordinator.incarnation === coordinator.incarnation) {
      if (invitation.session <= current.invitation.session) return true;
    } else if (current?.holdsLease() && invitation.term <= current.invitation.term) return false;

    this.detach();
    if (coordinator.incarnation !== this.lastCoordinator) {
      for (const meter of this.workload.site?.meters.values() ?? []) meter.reset();
      if (this.options.record) this.log('info', 'joined its coordinator');
      this.correspondents.clear();
      this.correspondents.add(coordinator.address);
      this.options.onNewCoordinator();
    }
    [this.lastCoordinator, this.settings] = [coordinator.incarnation, invitation.settings];
    const api = this.createApi(() => attachment);
    const attachment: CoordinatorSession = new CoordinatorSession(
      this.options.endpoint,
      coordinator,
      invitation,
      api,
      {
        nodeReport: () => this.nodeReport(),
        workReport: () => this.workReport(),
      },
      { own: () => this.workload.tables(), coordinators: this.options.platform.checkpoints },
    );
    this.attachment = attachment;
    return true;
  }

  onEcho(echo: Echo, from: Peer): void {
    const { attachment } = this;
    if (attachment?.coordinator.incarnation !== from.incarnation) return;
    if (attachment.invitation.session !== echo.session) return;
    if (this.options.record) this.clock.measure(echo.sentAt, echo.now);
    attachment.onEcho(echo);
  }

  close(): Promise<void> {
    this.detach();
    this.cancelReopen?.();
    return this.orders.run(() => this.workload.close());
  }

  private detach(): void {
    this.attachment?.close();
    this.deployments?.stopAll();
    this.attachment = this.deployments = undefined;
    this.isAssigned = false;
  }

  private createApi(session: () => CoordinatorSession): NodeApi {
    const { workload } = this;
    const inTurn = <T>(order: () => T | Promise<T>): Promise<T> =>
      this.orders.run(() => {
        if (this.attachment !== session()) throw new ConnectionClosed('the session is over');
        return order();
      });
    /** For an order that begins in its turn, and may then take long. */
    const begunInTurn = async <T>(order: () => Promise<T> | undefined): Promise<T> => {
      const { work } = await inTurn(() => ({ work: order() }));
      if (!work) throw new FreshetError(`its region no longer runs on node ${this.options.node}`);
      return work;
    };
    const unanswered = (order: () => unknown): void =>
      void inTurn(order).catch((error: unknown) => {
        if (error instanceof ConnectionClosed) return;
        // A lost order must end the process, which an unhandled rejection would not.
        this.options.platform.clock.after(0, () => {
          throw error;
        });
      });
    return {
      install: (job) => inTurn(() => workload.install(job)),
      costs: () => workload.newest!.selector.costs(),
      measureDelay: ({ peer, pings }) => this.options.probe.delayTo(peer, pings),
      measureBandwidth: (peer) => this.options.probe.bandwidthTo(peer),
      countUnread: (log) => inTurn(() => workload.countUnread(log)),
      assign: (order) =>
        inTurn(async () => {
          await workload.assign(order, session().tables);
          this.isAssigned = this.attachment === session();
          workload.outbox.forward();
          session().beatSoon();
        }),
      handOver: (scope) => inTurn(() => workload.handOver(scope)),
      disown: (scope) => inTurn(() => workload.disown(scope)),
      deploy: (order) =>
        inTurn(async () => {
          for (const address of addressesIn(order)) this.correspondents.add(address);
          await (this.deployments ??= new Deployments(workload.site!, session())).deploy(order);
          session().beatSoon();
        }),
      start: (epoch) => unanswered(() => this.deployments?.start(epoch)),
      barrier: (order) => unanswered(() => this.deployments?.barrier(order)),
      commit: (order) => unanswered(() => this.deployments?.commit(order)),
      proceed: (order) => unanswered(() => this.deployments?.proceed(order)),
      redeliver: (order) => begunInTurn(() => this.deployments?.redeliver(order)),
      replayLetters: ({ region, letters }) => begunInTurn(() => workload.standalone?.replay(region, letters)),
      stop: (epoch) => unanswered(() => this.deployments?.stop(epoch)),
      closeSources: () =>
        inTurn(async () => {
          await workload.site?.closeSources();
          this.reopenSourcesAfter(session());
        }),
      report: () => inTurn(() => this.workReport()),
      dismiss: () => unanswered(() => this.dismiss()),
    };
  }

  private async dismiss(): Promise<void> {
    this.detach();
    const { site } = this.workload;
    if (site?.job.simulated) return this.workload.close();
    if (!this.options.record) return;
    site?.reopenSources();
    const outlook = site?.logs.size ? 'sources here go on logging' : 'nothing of it runs here';
    this.log('info', `its coordinator has stopped; ${outlook}`);
  }

  /** A coordinator that dies while it withdraws must not leave a gateway deaf. */
  private reopenSourcesAfter(session: CoordinatorSession): void {
    const { site } = this.workload;
    if (!this.options.record || !site || site.job.simulated) return;
    this.cancelReopen?.();
    this.cancelReopen = this.options.platform.clock.after(LEASE_CHECK_MS, () => {
      if (session.holdsLease()) this.reopenSourcesAfter(session);
      else void this.orders.run(() => site.reopenSources());
    });
  }

  private createUplink(): Uplink {
    const tell = (
      level: Level,
      message: string,
      pass: (to: CoordinatorSession['connection']) => void,
    ): void => {
      const inTouch = this.attachment?.holdsLease();
      if (inTouch) pass(this.attachment!.connection);
      if (!inTouch || this.options.record) this.log(level, message);
    };
    return {
      notice: (notice) => {
        const level = notice.kind === 'warning' || notice.kind === 'failure' ? 'warn' : 'info';
        tell(level, notice.message, (to) => to.notify('notice', notice));
        this.attachment?.beatSoon();
      },
      fault: (message) => tell('error', message, (to) => to.notify('fault', message)),
      rejected: (sample) =>
        this.attachment?.holdsLease() && this.attachment.connection.notify('rejected', sample),
      reportSoon: () => this.attachment?.beatSoon(),
      settings: () => this.settings,
      coordinator: () => (this.isAssigned ? this.attachment?.connection : undefined),
    };
  }

  private log(level: Level, message: string): void {
    this.options.platform.log(level, `${this.options.job}: ${message}`);
  }

  private nodeReport(): NodeReport {
    const overloaded = this.workload.site?.selector.overloaded ?? false;
    const clock = this.options.record ? this.clock.status() : { offset: 0, uncertainty: 0 };
    return { ...this.options.machineReport(), overloaded, clock };
  }

  private workReport(): WorkReport | undefined {
    const { site, standalone } = this.workload;
    if (!site || !this.isAssigned) return undefined;
    const deployments = [...(this.deployments ?? []), ...(standalone?.deployments ?? [])];
    return {
      totals: new Map([...site.meters].map(([task, meter]) => [task, totalsOf(meter)])),
      ...this.activity.report(deployments, this.clock.monotonic()),
      logs: [...site.logs].map(([id, log]) => ({ id, ...log.status() })),
      regions: standalone?.regions.status() ?? [],
    };
  }
}
