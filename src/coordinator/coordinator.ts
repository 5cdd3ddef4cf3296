// Runs one topology on a cluster, as Flink's JobMaster does. The coordinator acquires leadership, waits for its nodes
// (membership/), has the scheduler deploy the topology (scheduling/, placement/), and reports on it (status/, health/).
import { Condition, deferred, Serial } from '../platform/async.js';
import { type Cancel, type Clock, within } from '../platform/clock.js';
import { FreshetError, messageOf } from '../platform/errors.js';
import type { Logger } from '../platform/logger.js';
import { type Random, randomName } from '../platform/random.js';
import type { Commands } from '../protocol/control.js';
import type { JobSpec } from '../protocol/membership.js';
import { explainRefusal } from '../protocol/refusals.js';
import { isSoleOwner, type LeaseTerm } from '../protocol/sole-owner.js';
import type { DeadLetterStatus, LogStatus, Status, TimelineEvent } from '../protocol/status.js';
import { StateQueries } from '../state/query/queries.js';
import type { BlobStore } from '../stores/blob-store.js';
import { stillListed, purgeLetters } from '../stores/checkpoints/letter-reader.js';
import { totalOf } from '../stores/checkpoints/letters.js';
import type { CheckpointStore } from '../stores/checkpoints/store.js';
import { sstablesIn } from '../stores/checkpoints/sstables.js';
import { checkpointMsOf, mainSourceOf } from '../api/graph.js';
import type { JobGraph } from '../api/job-graph.js';
import type { OpenBus } from '../transport/bus.js';
import { Endpoint } from '../transport/endpoint.js';
import { unitsOn } from './scheduling/job-assignment.js';
import { checkTags, type Cluster } from './membership/cluster.js';
import { HealthMonitor } from './health/monitor.js';
import { summariseReports } from './health/snapshot.js';
import { acquireLeadership, watchForFencing } from './leadership.js';
import { replayLetters } from './letter-replay.js';
import { LiveState } from './live-state.js';
import type { Member } from './membership/member.js';
import { Membership, type MembershipListener } from './membership/membership.js';
import type { WorkerSession } from './membership/worker-session.js';
import type { Pins } from './placement/pins.js';
import type { Placer, PlacerHost } from './placement/placer.js';
import type { Scaler } from './scaling/scaler.js';
import { JobScheduler } from './scheduling/job-scheduler.js';
import { type LeftoverPolicy, UpgradeRefused } from './scheduling/leftover-policy.js';
import { shutDown, type StopOptions } from './shutdown.js';
import type { SavepointRequest } from './scheduling/savepoint-manager.js';
import { MetricsAggregator } from './status/metrics-aggregator.js';
import { Outcomes } from './status/outcomes.js';
import { type Sample, Sampler } from './status/sampler.js';
import { describeWork } from './status/status.js';
import { Timeline } from './status/timeline.js';
import { TapQueries } from './tap-queries.js';

/** How long a resumed run waits for remote nodes before it continues without them. */
const GRACE_MS = 5_000;
/** A readiness check visits every node, so the reports of a large cluster share one check. */
const READINESS_DEBOUNCE_MS_PER_NODE = 0.05;
const RETRY_NODE_MS = 10_000;
/** How long a command waits for a run that is starting. */
const COMMAND_WAIT_MS = 30_000;

export interface CoordinatorOptions {
  topology: JobGraph;
  /** The topology's folder in a data directory. */
  name: string;
  job: Omit<JobSpec, 'freshId'>;
  cluster: Cluster;
  /** In an open cluster, every coordinator of this topology must use the same address. */
  address: string;
  clusterKey: Uint8Array;
  /** Where checkpoints are kept. */
  blobs: BlobStore;
  fresh: boolean;
  /** The server's, if it may have a standby. */
  lease?: LeaseTerm;
  /** By default, a topology that would leave any data behind is refused. */
  leftovers?: LeftoverPolicy;
  savepoints?: SavepointRequest;
  /** Shown in the status. */
  brokerUrl: string;
  clock: Clock;
  random: Random;
  log: Logger;
  openBus: OpenBus;
  createPlacer(host: PlacerHost): Placer;
  /** Gets each event. An event with a decision comes a second time, once its outcome has been measured. */
  onEvent?: (event: TimelineEvent) => void;
}

export class Coordinator {
  readonly endpoint: Endpoint;
  readonly membership: Membership;
  readonly timeline: Timeline;
  readonly state: StateQueries;
  readonly taps: TapQueries;
  /** Rejects when the run cannot continue. It never resolves. */
  readonly failure: Promise<never>;
  /** Says why the embedded broker makes publishers wait, if it does. */
  whyPublishersWait: (() => string | undefined) | undefined;
  /** What the placement file says, if there is one. */
  pins: Pins | undefined;
  private readonly health = new HealthMonitor();
  private readonly fail: (error: Error) => void;
  private readonly metrics = new MetricsAggregator();
  private readonly sampler: Sampler;
  private readonly outcomes: Outcomes;
  private readonly progress = new Condition();
  private readonly commandQueue = new Serial();
  private readonly startedAt: number;
  /** Set once this coordinator leads. No node can join before that. */
  private leader: { job: JobSpec; store: CheckpointStore; scheduler: JobScheduler } | undefined;
  private finalLogs: LogStatus[] | undefined;
  private isReadinessDue = false;
  private stopWatchingStore: Cancel | undefined;
  private phase: 'awaiting-nodes' | 'deploying' | 'running' | 'stopping' = 'awaiting-nodes';

  constructor(private readonly options: CoordinatorOptions) {
    const { address, clusterKey, clock, random, openBus, cluster, log } = options;
    ({ promise: this.failure, reject: this.fail } = deferred<never>());
    this.failure.catch(() => {});
    this.startedAt = clock.now();
    this.sampler = new Sampler(options.topology);
    this.outcomes = new Outcomes({
      members: () => this.membership.all,
      isRunning: () => this.scheduler.isFullyRunning() || this.scheduler.isPartlyRunning(),
      latencyOf: (sink) =>
        this.metrics.histogramOf(this.scheduler.assignment!.units.filter(({ step }) => step === sink)),
      checkpointMs: checkpointMsOf(options.topology, 'standalone'),
      onMeasured: (event) => options.onEvent?.(event),
    });
    this.timeline = new Timeline(clock, log, (event) => {
      options.onEvent?.(event);
      this.outcomes.follow(event);
    });
    this.endpoint = new Endpoint({ address, incarnation: randomName(random) }, clusterKey, clock, openBus);
    this.endpoint.onConnect = () => this.progress.notify();
    this.endpoint.onRefusal = (refusal) => {
      const message = explainRefusal(refusal);
      if (message) this.timeline.add({ kind: 'warning', message });
      if (message && refusal.address) this.membership.callUnauthenticated(refusal.address);
    };
    this.membership = new Membership(this.endpoint, cluster, this.membershipListener());
    const scheduler = (): JobScheduler | undefined => this.leader?.scheduler;
    this.taps = new TapQueries(this.membership.members, clock);
    this.state = new StateQueries(
      new LiveState(options.topology, this.membership.members, scheduler, clock),
      clock,
    );
  }

  /** Resolves once nodes may join. `whenReady` tells when the topology runs. */
  async open(): Promise<void> {
    const { options, endpoint, membership, timeline } = this;
    await this.progress.until(() => endpoint.connected);
    if (options.cluster.open && !(await isSoleOwner(endpoint, options.lease))) {
      throw new FreshetError(`another coordinator is running "${options.topology.name}" on this broker`);
    }
    const warn = (message: string): void => timeline.add({ kind: 'warning', message });
    const { fencingToken, store, freshId } = await acquireLeadership(
      options,
      endpoint.self.incarnation,
      warn,
    );
    const scheduler = await JobScheduler.load({
      ...options,
      startedAt: this.startedAt,
      members: membership.members,
      store,
      policy: options.leftovers ?? { discard: [], onlyWarn: false },
      notice: (notice) => timeline.add(notice),
      warn,
      onStateChange: () => this.checkReadinessSoon(),
      onFault: (message) => this.fault(message),
      onNodeFault: (member, error) => this.onNodeFault(member, error),
      onStoreLost: this.fail,
    });
    if (this.phase === 'stopping') return scheduler.placer.close();
    this.leader = { job: { ...options.job, freshId }, store, scheduler };
    membership.open(options.name, fencingToken);
    this.stopWatchingStore = watchForFencing(store, options.clock, this.fail);
    this.deployWhenNodesJoin(scheduler).catch(this.fail);
  }

  /** Resolves when everything that can run does. While a remote node is absent, the status is still not `ready`. */
  whenReady(): Promise<void> {
    return this.progress.until(() => this.phase === 'running');
  }

  /** Reports a fault that waiting is unlikely to cure. It ends a starting run; a running one keeps retrying. */
  fault(message: string, node?: string): void {
    if (this.phase === 'running' || this.phase === 'stopping')
      this.timeline.add({ kind: 'failure', message, node });
    else this.fail(new FreshetError(node ? `node ${node}: ${message}` : message));
  }

  /** Closes the local sources, reads the logs for up to `drainMs`, and stops at a final checkpoint. */
  async stop(drainMs: number, options: StopOptions = {}): Promise<void> {
    const { leader, endpoint, membership, timeline, metrics } = this;
    this.phase = 'stopping';
    this.progress.notify();
    this.stopWatchingStore?.();
    this.outcomes.close();
    this.finalLogs = await shutDown(
      { scheduler: leader?.scheduler, endpoint, membership, timeline, metrics },
      { ...options, drainMs, simulated: this.options.job.simulated },
    );
  }

  status(): Status {
    const { topology, job, clock, brokerUrl } = this.options;
    const { metrics, endpoint, timeline } = this;
    const [members, scheduler, { problems }] = [this.membership.all, this.leader?.scheduler, this.health];
    const units = scheduler?.assignment?.units ?? unitsOn(topology, members);
    const [placement, regions] = [scheduler?.placement, scheduler?.regions.status() ?? []];
    return {
      ready: this.phase !== 'stopping' && endpoint.connected && !!scheduler?.isFullyRunning(),
      ...describeWork({ topology, units, members, placement, metrics, regions, endpoint, problems }),
      ...(this.finalLogs && { logs: this.finalLogs }),
      simulated: job.simulated,
      time: clock.now(),
      startedAt: this.startedAt,
      broker: brokerUrl,
      inputs: job.topicOverride ? [job.topicOverride] : [...(mainSourceOf(topology)?.source.topics ?? [])],
      events: [...timeline.events],
      rejected: [...timeline.rejected],
      deadLetters: this.deadLetters(),
    };
  }

  /** What has happened since the last call, for the history. */
  sample(): Sample {
    return this.sampler.take(this.membership.all, this.options.clock.monotonic());
  }

  readonly commands: Commands = {
    replayLetters: (filter) =>
      this.runCommand(
        () => this.phase === 'running',
        () =>
          replayLetters(this.options.topology, this.store, this.scheduler.regions, this.membership, filter),
      ),
    purgeLetters: (filter) =>
      this.runCommand(
        () => this.leader,
        async () => ({ purged: await purgeLetters(this.store, filter) }),
      ),
  };

  get scaler(): Scaler | undefined {
    return this.leader?.scheduler.scaler;
  }

  private get store(): CheckpointStore {
    return this.leader!.store;
  }

  private get scheduler(): JobScheduler {
    return this.leader!.scheduler;
  }

  private async runCommand<T>(canBegin: () => unknown, command: () => Promise<T>): Promise<T> {
    const ready = this.progress.until(() => this.phase === 'stopping' || canBegin());
    const tooEarly = (): Error => new FreshetError('the run is still starting');
    await within(this.options.clock, COMMAND_WAIT_MS, ready, tooEarly);
    return this.commandQueue.run(() => {
      if (this.phase === 'stopping') throw new FreshetError('the run is stopping');
      return command();
    });
  }

  private deadLetters(): DeadLetterStatus {
    const { files = [], evicted = 0 } = this.leader?.store.manifest.letters ?? {};
    const quota = files.length > 0 ? this.store.letterQuota : Infinity;
    const maxBytes = Math.min(this.options.topology.maxDeadLetterBytes, quota);
    return { count: totalOf(files, 'count'), bytes: totalOf(files, 'bytes'), maxBytes, evicted };
  }

  private checkHealth(): void {
    const { phase, membership, metrics, timeline, endpoint } = this;
    if (phase === 'stopping') return;
    const { scaler } = this.scheduler;
    if (endpoint.connected) scaler.observe(this.scheduler.deployment(this.pins));
    const reports = summariseReports(this.scheduler, membership.all, metrics, timeline.rejected);
    const changes = this.health.observe({
      ...reports,
      // Without the broker the reports grow old, and a write that was under way would look stalled.
      tasks: endpoint.connected ? reports.tasks : [],
      overloads: endpoint.connected ? scaler.overloads : [],
      now: endpoint.clock.now(),
      monotonic: endpoint.clock.monotonic(),
      isStarting: phase !== 'running',
      hasBroker: endpoint.connected,
      whyPublishersWait: this.whyPublishersWait?.(),
      deadLetters: this.deadLetters(),
    });
    for (const change of changes) timeline.addHealthChange(change);
  }

  /** Nothing is deployed until the listed nodes have joined and loaded the topology. */
  private async deployWhenNodesJoin(scheduler: JobScheduler): Promise<void> {
    const { clock, topology, cluster } = this.options;
    const listed = (): Member[] => this.membership.all.filter((member) => member.listed);
    const missing = (): Member[] => listed().filter(({ isAvailable }) => !isAvailable);
    let waitsForRemote = true;
    const cancel = clock.after(GRACE_MS, () => {
      waitsForRemote = !scheduler.isResuming;
      this.progress.notify();
      const names = missing().flatMap(({ id, spec }) => (spec.remote ? id : []));
      if (names.length > 0)
        this.timeline.add({ kind: 'node', message: `waiting for ${names.join(', ')} to join` });
    });
    await this.progress.until(
      () => this.phase === 'stopping' || missing().every(({ spec }) => spec.remote && !waitsForRemote),
    );
    cancel();
    if (this.phase === 'stopping') return;
    if (missing().length === 0) checkTags(topology, listed(), cluster.open);
    await scheduler.migration.begin();
    if (this.phase !== 'awaiting-nodes') return;
    this.phase = 'deploying';
    scheduler.reconcile();
  }

  private checkReadinessSoon(): void {
    if (this.phase !== 'deploying' || this.isReadinessDue) return;
    const { scheduler, endpoint, membership } = this;
    this.isReadinessDue = true;
    endpoint.clock.after(READINESS_DEBOUNCE_MS_PER_NODE * membership.members.size, () => {
      this.isReadinessDue = false;
      const canBeReady = this.phase === 'deploying' && endpoint.connected;
      if (canBeReady && (scheduler.isFullyRunning() || scheduler.isPartlyRunning())) this.phase = 'running';
      this.progress.notify();
    });
  }

  private onNodesChange(): void {
    if (this.phase !== 'awaiting-nodes') this.scheduler.reconcile();
    this.checkReadinessSoon();
    this.progress.notify();
  }

  private async install(member: Member, session: WorkerSession): Promise<void> {
    session.installed = await session.connection.call('install', this.leader!.job);
    session.heldParts = session.installed.held;
    this.scheduler.placer.onNodeJoined?.(member);
    if (member.spec.remote || this.phase === 'running') {
      this.timeline.add({ kind: 'node', node: member.id, message: `node ${member.id} is up` });
    }
    this.onNodesChange();
  }

  /** Leaves the node out for a while, and then ends its session so that it joins again from the start. */
  private onNodeFault(member: Member, error: unknown): void {
    const { session, id, listed } = member;
    if (listed || error instanceof UpgradeRefused) this.fault(messageOf(error), id);
    else this.timeline.add({ kind: 'failure', message: messageOf(error), node: id });
    if (session) [session.heldParts, session.busy, member.wakingMs] = [undefined, false, undefined];
    this.onNodesChange();
    this.options.clock.after(
      RETRY_NODE_MS,
      () => member.session === session && this.membership.lose(member, 'it could not take up the topology'),
    );
  }

  private membershipListener(): MembershipListener {
    const { timeline, options } = this;
    const maxBytes = options.topology.maxDeadLetterBytes;
    return {
      tables: sstablesIn(options.blobs),
      apiFor: (node) => ({
        ...this.scheduler.regions.reports,
        notice: (notice) => timeline.add({ ...notice, node }),
        rejected: (sample) => timeline.addRejection(sample),
        collectLetters: (transfer) => this.store.changeLetters({ transfer: { ...transfer, node }, maxBytes }),
        listedLetters: (ids) => stillListed(this.store, ids),
        fault: (message) => this.fault(message, node),
      }),
      onJoin: (member, session) =>
        void this.install(member, session).catch(
          (error: unknown) => session.lost || this.onNodeFault(member, error),
        ),
      onWorkReport: (member) => {
        const [{ id, peer, work }, now] = [member, options.clock.monotonic()];
        this.metrics.record(id, peer!.incarnation, work!.totals, now);
        this.sampler.onReport(member, now);
        this.checkReadinessSoon();
      },
      onLoss: ({ id }, reason) => {
        timeline.add({ kind: 'node', node: id, message: `node ${id} is down: ${reason}` });
        this.scheduler.regions.onWorkerLost();
        this.onNodesChange();
      },
      onSecond: () => {
        this.checkHealth();
        this.outcomes.observe();
      },
      onCrash: ({ id }) => this.scheduler.regions.onCrash(id),
      onDecline: (awaited, message) =>
        awaited?.listed ? this.fault(message) : timeline.add({ kind: 'warning', message }),
    };
  }
}
