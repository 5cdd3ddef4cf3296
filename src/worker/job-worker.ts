import { isDeepStrictEqual } from 'node:util';
import { Serial } from '../platform/async.js';
import type { Cancel } from '../platform/clock.js';
import { encode } from '../platform/codec.js';
import { FreshetError, messageOf } from '../platform/errors.js';
import type {
  AssignOrder,
  JobReport,
  Heartbeat,
  HeartbeatAck,
  Installed,
  Invitation,
  JobSpec,
  LogWithOffsets,
  NodeApi,
} from '../protocol/membership.js';
import { type NodeUse, useOf } from '../protocol/node-use.js';
import type { SSTableStorage } from '../stores/checkpoints/sstables.js';
import { ConnectionClosed } from '../transport/rpc.js';
import type { Peer } from '../transport/endpoint.js';
import type { LinkProbe } from '../transport/probe.js';
import { AssignmentStore } from './assignment-store.js';
import { ClusterClock } from './cluster-clock.js';
import type { WorkerContext } from './context.js';
import { CoordinatorSession } from './coordinator-session.js';
import { LetterOutbox } from './dead-letters/outbox.js';
import { LoadedJob } from './loaded-job.js';
import { countUnread } from './logs/job-logs.js';
import { LogDirectory } from './logs/log-directory.js';
import { regionOrders, RegionTasks } from './region-tasks.js';
import { keyReports } from './key-reports.js';
import { readMeters } from './meters.js';
import { nodeReport, WorkReporter } from './reports.js';
import { StandaloneDriver } from './standalone.js';
import { readState } from './state-reads.js';
import { JobTaps } from './taps/job-taps.js';

const LEASE_CHECK_MS = 500;
/** How long standalone regions go on reading a log that the next version has no use for. */
const DRAIN_MS = 5_000;

/** What a `JobWorker` needs of its node. */
export interface JobHost {
  readonly probe: LinkProbe;
  /** What the node's other jobs use of it. */
  otherJobs(): NodeUse;
  onNewCoordinator(): void;
  /** The job has left a remote node. */
  onUnloaded(): void;
}

/** One job on one node. It carries out a coordinator's orders, and on a remote node goes on without one. */
export class JobWorker {
  /** The addresses of the latest coordinator, and of the nodes that it has linked this one to. */
  readonly peerAddresses = new Set<string>();
  /** As of the latest work report. */
  use = useOf([]);
  /** Orders take effect in the order given, even where one of them takes time. */
  private readonly orders = new Serial();
  /** The regions that the coordinator drives, by id. */
  private readonly regions = new Map<string, RegionTasks>();
  private readonly reporter = new WorkReporter();
  private readonly store: AssignmentStore;
  private readonly outbox: LetterOutbox;
  private readonly taps: JobTaps;
  private current: LoadedJob | undefined;
  /** Installed, and to replace `current` at the next `assign`. */
  private next: LoadedJob | undefined;
  private standalone: StandaloneDriver | undefined;
  private lastCoordinator: string | undefined;
  private cancelSourceRestart: Cancel | undefined;

  constructor(
    private readonly context: WorkerContext,
    private readonly node: JobHost,
  ) {
    this.store = new AssignmentStore(context);
    this.outbox = new LetterOutbox(context, this.store);
    this.taps = new JobTaps(context.clock);
    this.orders
      .run(() => this.resume())
      .catch((error: unknown) => context.coordinator.log('error', `cannot resume: ${messageOf(error)}`));
  }

  get session(): CoordinatorSession | undefined {
    return this.context.coordinator.session;
  }

  /** Returns whether the invitation is accepted. During a lease, another coordinator needs a higher fencing token. */
  accept(peer: Peer, invitation: Invitation): boolean {
    const { context, session } = this;
    if (session?.peer.incarnation === peer.incarnation) {
      if (invitation.session <= session.invitation.session) return true;
    } else if (session?.holdsLease() && invitation.fencingToken <= session.invitation.fencingToken)
      return false;

    this.endSession();
    if (peer.incarnation !== this.lastCoordinator) {
      this.lastCoordinator = peer.incarnation;
      for (const meter of this.current?.meters.values() ?? []) meter.reset();
      if (context.isRemote) context.coordinator.log('info', 'joined its coordinator');
      this.peerAddresses.clear();
      this.peerAddresses.add(peer.address);
      this.node.onNewCoordinator();
    }
    context.coordinator.settings = invitation.settings;
    context.coordinator.session = new CoordinatorSession(context, peer, invitation, {
      createApi: (opened) => this.createApi(opened),
      nodeReport: () => this.nodeReport(),
      workReport: () => this.workReport(),
      localTables: async () => (await this.store.openCheckpoints()).tables,
    });
    return true;
  }

  onHeartbeatAck(ack: HeartbeatAck, from: Peer): void {
    const { session, context } = this;
    if (session?.peer.incarnation !== from.incarnation || session.invitation.session !== ack.session) return;
    if (context.clock instanceof ClusterClock) context.clock.measure(ack.sentAt, ack.now);
    session.onHeartbeatAck(ack);
  }

  /** Leaves the coordinator, and closes every log but those of these source steps. */
  keepOnlySources(steps: string[]): Promise<void> {
    this.endSession();
    return this.orders.run(async () => {
      await this.next?.close();
      this.next = undefined;
      const logs = this.current?.logs;
      const open = this.store.assignment?.logs.filter(({ id }) => logs?.open.has(id)) ?? [];
      await logs?.keepOnly(open.filter(({ step }) => steps.includes(step)));
    });
  }

  close(): Promise<void> {
    this.endSession();
    this.cancelSourceRestart?.();
    return this.orders.run(() => this.unload());
  }

  private get running(): RegionTasks[] {
    return [...this.regions.values(), ...(this.standalone?.running.values() ?? [])];
  }

  private createApi(session: CoordinatorSession): NodeApi {
    const { context, store, outbox } = this;
    const regions = regionOrders(
      this.regions,
      (epoch) => new RegionTasks(context, this.current!, session, epoch),
    );
    /** Runs an order after all earlier ones, unless its session has ended by then. */
    const queued = <T>(order: () => T | Promise<T>): Promise<T> =>
      this.orders.run(() => {
        if (this.session !== session) throw new ConnectionClosed('the session is over');
        return order();
      });
    /** Starts an order after all earlier ones, and does not make later orders wait for its end. */
    const started = async <T>(order: () => Promise<T> | undefined): Promise<T> => {
      const { work } = await queued(() => ({ work: order() }));
      if (!work) throw new FreshetError(`its region no longer runs on node ${context.node}`);
      return work;
    };
    /** For an order with no reply. Its failure is thrown from a timer, since an unhandled rejection would not end the node. */
    const oneWay = (order: () => unknown): void =>
      void queued(order).catch((error: unknown) => {
        if (error instanceof ConnectionClosed) return;
        context.clock.after(0, () => {
          throw error;
        });
      });
    return {
      ...this.taps.api,
      install: (job) => queued(() => this.install(job)),
      costs: () => (this.next ?? this.current)!.selector.costs(),
      measureDelay: ({ peer, pings }) => this.node.probe.delayTo(peer, pings),
      measureBandwidth: (peer) => this.node.probe.bandwidthTo(peer),
      countUnread: (log) => queued(() => this.countUnread(log)),
      assign: (order) =>
        queued(async () => {
          await this.assign(order, session.tables);
          session.hasAssigned = true;
          outbox.forward();
          session.heartbeatSoon();
        }),
      rescale: (parallelism) => oneWay(() => this.standalone?.rescale(parallelism)),
      handOver: (scope) =>
        queued(async () => {
          const checkpoint = await (await store.openCheckpoints()).load(scope);
          // Otherwise the next driver could be handed letters that this checkpoint already covers.
          await outbox.reportReplays();
          return checkpoint;
        }),
      disown: (scope) => queued(() => store.disown(scope)),
      deploy: (order) =>
        queued(async () => {
          for (const { inputs, outputs } of order.tasks) {
            for (const { peer } of [...inputs, ...outputs.flatMap(({ channels }) => channels)])
              if (peer) this.peerAddresses.add(peer.address);
          }
          await regions.deploy(order);
          session.heartbeatSoon();
        }),
      start: (epoch) => oneWay(() => regions.start(epoch)),
      pause: (epoch) => oneWay(() => regions.pause(epoch)),
      barrier: (order) => oneWay(() => regions.barrier(order)),
      commit: (order) => oneWay(() => regions.commit(order)),
      resume: (order) => oneWay(() => regions.resume(order)),
      stop: (epoch) => oneWay(() => regions.stop(epoch)),
      redeliver: (order) => started(() => regions.redeliver(order)),
      readState: (order) => Promise.resolve(readState(this.running, order, context.clock)),
      replayLetters: ({ region, letters }) => started(() => this.standalone?.replay(region, letters)),
      closeSources: ({ except }) =>
        queued(async () => {
          await this.current?.logs.stopSources(except);
          this.restartSourcesAfter(session);
        }),
      report: () => queued(() => this.workReport()),
      deleteData: () =>
        queued(async () => {
          await this.unload();
          await store.deleteWithAssignment();
          return context.platform.endSessions?.(context.jobName) ?? [];
        }),
      readMeters: () => Promise.resolve(readMeters(this.current, this.running, context.clock)),
      dismiss: () => oneWay(() => this.dismiss()),
    };
  }

  private async resume(): Promise<void> {
    const stored = await this.store.load();
    if (!stored || stored.job.simulated) return;
    await this.install(stored.job);
    await this.assign({ assignment: stored.duties });
  }

  /** Loads a version beside the one that runs, and says what this node has stored for it. */
  private async install(job: JobSpec): Promise<Installed> {
    const { context, store } = this;
    await this.next?.close();
    this.next = undefined;
    if (!this.current || !encode(job).equals(encode(this.current.job)))
      this.next = new LoadedJob(
        context,
        job,
        await context.platform.loadTopology(job.bundle),
        this.outbox,
        this.taps,
      );
    if (store.isFreshStart(job)) return { held: [], renames: [], leftovers: [], logs: [] };
    await store.finishPending((this.current ?? this.next)!.topology);
    return store.describe((this.next ?? this.current)!.topology);
  }

  /** Switches to the installed version. `tables` has the SSTables that `order.restore` lists. */
  private async assign(order: AssignOrder, tables?: SSTableStorage): Promise<void> {
    const { context, store, outbox, next } = this;
    const { assignment, stale = [] } = order;
    const version = (next ?? this.current)!;
    if (next && this.standalone && store.dropsLog(next.topology, assignment)) {
      await this.current?.logs.stopSources();
      await this.stopStandalone(DRAIN_MS);
    }
    if (next || stale.length > 0 || !isDeepStrictEqual(assignment.standalone, store.assignment?.standalone))
      await this.stopStandalone();
    if (next) await this.current?.close();
    [this.current, this.next] = [version, undefined];

    if (store.isFreshStart(version.job)) {
      await outbox.stop();
      store.deleteAll();
    }
    await store.update(version, order, tables);
    await version.logs.keepOnly(assignment.logs, order.formerLogs);
    if (assignment.standalone.length === 0 || this.standalone) return;
    const checkpoints = await store.openCheckpoints();
    this.standalone = new StandaloneDriver(context, version, checkpoints, outbox, assignment.standalone);
  }

  private async countUnread(order: LogWithOffsets): Promise<number> {
    const { id, kind } = order.log;
    const manifest = this.store.checkpoints?.manifest;
    const isAssigned = this.store.assignment?.logs.some((log) => log.id === id && log.kind === kind);
    const open = isAssigned ? this.current?.logs.open.get(id) : undefined;
    if (open) return countUnread(open.log, order, manifest, open.reader?.position);
    return new LogDirectory(this.context).inspect(order.log, (log) => countUnread(log, order, manifest));
  }

  private async dismiss(): Promise<void> {
    this.endSession();
    const { current, context } = this;
    if (!context.isRemote) return;
    const goesOn = !!current && !current.job.simulated && current.logs.open.size > 0;
    const outlook = goesOn ? 'sources here go on logging' : 'nothing of it runs here';
    context.coordinator.log('info', `its coordinator has stopped; ${outlook}`);
    if (goesOn) return current.logs.restartSources();
    await this.unload();
    if (!this.session) this.node.onUnloaded();
  }

  /** If a coordinator dies between closing the sources and dismissing the node, the end of its lease restarts them. */
  private restartSourcesAfter(session: CoordinatorSession): void {
    const { context, current } = this;
    if (!context.isRemote || !current || current.job.simulated) return;
    this.cancelSourceRestart?.();
    this.cancelSourceRestart = context.clock.after(LEASE_CHECK_MS, () => {
      if (session.holdsLease()) this.restartSourcesAfter(session);
      else void this.orders.run(() => current.logs.restartSources());
    });
  }

  private endSession(): void {
    this.session?.close();
    for (const tasks of this.regions.values()) tasks.stop();
    this.regions.clear();
    if (!this.standalone) this.use = useOf([]);
    this.context.coordinator.session = undefined;
  }

  private async stopStandalone(drainMs = 0): Promise<void> {
    await this.standalone?.regions.stop(drainMs);
    this.standalone = undefined;
  }

  private async unload(): Promise<void> {
    await this.current?.logs.stopSources();
    await this.stopStandalone();
    await Promise.all([this.current?.close(), this.next?.close()]);
    await this.outbox.stop();
    this.current = this.next = undefined;
    this.taps.clear();
  }

  private nodeReport(): Pick<Heartbeat, 'node' | 'otherJobs'> {
    const report = nodeReport(this.context, this.current);
    const traffic = report.traffic.filter(([address]) => this.peerAddresses.has(address));
    const otherJobs = this.node.otherJobs();
    return { node: { ...report, traffic }, ...(otherJobs.tasks > 0 && { otherJobs }) };
  }

  private workReport(): JobReport | undefined {
    const { current, standalone, running } = this;
    if (!current || !this.session?.hasAssigned) return undefined;
    const report = this.reporter.report(current, running, this.context.clock.monotonic());
    this.use = useOf([...report.activity.values()]);
    return {
      ...report,
      keys: keyReports(current.topology, running, report.activity),
      regions: standalone?.regions.status() ?? [],
    };
  }
}
