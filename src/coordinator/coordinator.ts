import { Condition, deferred, Serial } from '../platform/async.js';
import { type Clock, within } from '../platform/clock.js';
import { FreshetError, messageOf } from '../platform/errors.js';
import type { Logger } from '../platform/logger.js';
import { type Random, randomName } from '../platform/random.js';
import type { Commands } from '../protocol/control.js';
import { type Job, type Notice } from '../protocol/membership.js';
import { explainRefusal } from '../protocol/refusals.js';
import { isSoleOwner } from '../protocol/sole-owner.js';
import type { DeadLetterStatus, LogStatus, Status } from '../protocol/status.js';
import type { BlobStore } from '../stores/blob-store.js';
import { listedOf, purgeLetters } from '../stores/checkpoints/letter-reader.js';
import { totalOf } from '../stores/checkpoints/letters.js';
import { tablesIn } from '../stores/checkpoints/tables.js';
import { mainSourceOf, type Topology } from '../api/graph.js';
import type { OpenBus } from '../transport/bus.js';
import { Endpoint } from '../transport/endpoint.js';
import { unitsOn } from './allotment.js';
import { checkTags, type Cluster } from './cluster.js';
import { HealthMonitor } from './health.js';
import { workFacts } from './health-facts.js';
import { MetricsAggregator } from './metrics-aggregator.js';
import { replayLetters } from './letter-replay.js';
import type { Member } from './member.js';
import { Membership, type MembershipEvents } from './membership.js';
import type { Placer, PlacerHost } from './placement/placer.js';
import { isReady, runsShortHanded } from './readiness.js';
import type { WorkerSession } from './worker-session.js';
import { Shutdown } from './shutdown.js';
import { describeWork } from './status.js';
import { type LeftoverPolicy, Stranded } from './succession.js';
import { acquireLeadership, type Leadership } from './leadership.js';
import { Timeline } from './timeline.js';

/** How long a resumed run waits for remote nodes before it goes on with those that it has. */
const GRACE_MS = 5_000;
/** Readiness takes a look at every node, so it is not worked out anew for each node's report. */
const READINESS_MS_A_NODE = 0.05;
const RETRY_NODE_MS = 10_000;
/** How long a command waits for a run that is starting. */
const COMMAND_WAIT_MS = 30_000;

export interface CoordinatorOptions {
  topology: Topology;
  /** The topology's folder in a data directory. */
  name: string;
  job: Omit<Job, 'freshId'>;
  cluster: Cluster;
  /** In an open cluster, any other coordinator of this topology must have the same one. */
  address: string;
  clusterKey: Uint8Array;
  /** Where checkpoints are kept. */
  blobs: BlobStore;
  fresh: boolean;
  /** Without it, a topology that would leave anything behind is refused. */
  leftovers?: LeftoverPolicy;
  /** For the status. */
  brokerUrl: string;
  clock: Clock;
  random: Random;
  log: Logger;
  openBus: OpenBus;
  createPlacer(host: PlacerHost): Placer;
}

/** Runs one topology on a cluster. */
export class Coordinator {
  readonly endpoint: Endpoint;
  readonly membership: Membership;
  readonly timeline: Timeline;
  /** Rejects when the run cannot go on. It never resolves. */
  readonly failure: Promise<never>;
  /** Says why the embedded broker makes publishers wait, if it does. */
  holdUp: (() => string | undefined) | undefined;
  private readonly health = new HealthMonitor();
  private readonly fail: (error: Error) => void;
  private readonly ledger = new MetricsAggregator();
  private readonly progress = new Condition();
  private readonly commandTurns = new Serial();
  private readonly startedAt: number;
  private term: Leadership | undefined;
  private finalLogs: LogStatus[] | undefined;
  private isReadinessDue = false;
  private stopWatchingStore: (() => void) | undefined;
  private phase: 'gathering' | 'deploying' | 'running' | 'stopping' = 'gathering';

  constructor(private readonly options: CoordinatorOptions) {
    const { address, clusterKey, clock, random, openBus, cluster, log } = options;
    ({ promise: this.failure, reject: this.fail } = deferred<never>());
    this.failure.catch(() => {});
    this.startedAt = clock.now();
    this.timeline = new Timeline(clock, log);
    this.endpoint = new Endpoint({ address, incarnation: randomName(random) }, clusterKey, clock, openBus);
    this.endpoint.onConnect = () => this.progress.notify();
    this.endpoint.onRefusal = (refusal) => {
      const message = explainRefusal(refusal);
      if (message) this.timeline.add({ kind: 'warning', message });
      if (message && refusal.address) this.membership.callStranger(refusal.address);
    };
    this.membership = new Membership(this.endpoint, cluster, this.membershipEvents());
  }

  /** Resolves once nodes may join. `whenReady` tells when the topology runs. */
  async open(): Promise<void> {
    const { options, endpoint, membership } = this;
    await this.progress.until(() => endpoint.connected);
    if (options.cluster.open && !(await isSoleOwner(endpoint))) {
      throw new FreshetError(`another coordinator is running "${options.topology.name}" on this broker`);
    }
    const term = await acquireLeadership(options, {
      owner: endpoint.self.incarnation,
      startedAt: this.startedAt,
      members: membership.members,
      notice: (notice) => this.timeline.add(notice),
      onChange: () => this.onProgress(),
      onFault: (message) => this.fault(message),
      onNodeFault: (member, error) => this.onNodeFault(member, error),
      onStoreLost: (error) => this.fail(error),
    });
    if (this.phase === 'stopping') return term.placer.close();
    this.term = term;
    membership.open(options.name, term.number);
    this.stopWatchingStore = term.watchForRival();
    this.gather(term).catch(this.fail);
  }

  /** Resolves when all runs that can. With a remote node away, the status is still not `ready`. */
  whenReady(): Promise<void> {
    return this.progress.until(() => this.phase === 'running');
  }

  /** A fault that waiting is unlikely to cure ends a run that is starting. One that is running goes on trying. */
  fault(message: string, node?: string): void {
    if (this.phase === 'running' || this.phase === 'stopping')
      this.timeline.add({ kind: 'failure', message, node });
    else this.fail(new FreshetError(node ? `node ${node}: ${message}` : message));
  }

  /** Closes the local sources, reads the logs for up to `drainMs`, and stops at a final checkpoint. */
  async stop(drainMs: number, { withdraw = false } = {}): Promise<void> {
    const { term, endpoint, membership, timeline, ledger } = this;
    this.phase = 'stopping';
    this.progress.notify();
    this.stopWatchingStore?.();
    const { simulated } = this.options.job;
    const shutdown = new Shutdown({ term, endpoint, membership, timeline, ledger, simulated });
    this.finalLogs = await shutdown.run(drainMs, withdraw);
  }

  status(): Status {
    const { topology, job, clock, brokerUrl } = this.options;
    const { term, members, ledger, endpoint, timeline } = this;
    const units = term?.reconciler.allotment?.units ?? unitsOn(topology, members);
    const [placement, regions] = [term?.reconciler.placement, term?.regions.status() ?? []];
    return {
      ready: this.phase === 'stopping' ? false : this.isReady(),
      ...describeWork({
        topology,
        units,
        members,
        placement,
        ledger,
        regions,
        endpoint,
        problems: this.health.problems,
      }),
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

  readonly commands: Commands = {
    replayLetters: (filter) =>
      this.obey(
        () => this.phase === 'running',
        (term) =>
          replayLetters({ ...term, topology: this.options.topology, members: () => this.members }, filter),
      ),
    purgeLetters: (filter) =>
      this.obey(
        () => this.term,
        async ({ store }) => ({ purged: await purgeLetters(store, filter) }),
      ),
  };

  /** Commands run one at a time. */
  private async obey<T>(canBegin: () => unknown, command: (term: Leadership) => Promise<T>): Promise<T> {
    const begun = this.progress.until(() => this.phase === 'stopping' || canBegin());
    await within(
      this.options.clock,
      COMMAND_WAIT_MS,
      begun,
      () => new FreshetError('the run is still starting'),
    );
    return this.commandTurns.run(() => {
      if (this.phase === 'stopping') throw new FreshetError('the run is stopping');
      return command(this.term!);
    });
  }

  private deadLetters(): DeadLetterStatus {
    const { files = [], evicted = 0 } = this.term?.store.manifest.letters ?? {};
    const room = files.length > 0 ? this.term!.store.roomForLetters : Infinity;
    const maxBytes = Math.min(this.options.topology.maxDeadLetterBytes, room);
    return { count: totalOf(files, 'count'), bytes: totalOf(files, 'bytes'), maxBytes, evicted };
  }

  private get members(): Member[] {
    return [...this.membership.members.values()];
  }

  private isReady(): boolean {
    return !!this.term && this.endpoint.connected && isReady(this.term, this.membership.members);
  }

  private checkHealth(): void {
    const { term, phase, members, ledger, timeline, endpoint } = this;
    if (phase === 'stopping') return;
    const work = workFacts(term!, members, ledger, timeline);
    const changes = this.health.observe({
      ...work,
      // Without the broker the reports grow old, and a write that was under way would look stalled.
      tasks: endpoint.connected ? work.tasks : [],
      now: endpoint.clock.now(),
      monotonic: endpoint.clock.monotonic(),
      isStarting: phase !== 'running',
      hasBroker: endpoint.connected,
      holdUp: this.holdUp?.(),
      deadLetters: this.deadLetters(),
    });
    for (const change of changes) timeline.addHealthChange(change);
  }

  private hasSettled(): boolean {
    const { term, endpoint, membership } = this;
    return this.isReady() || (endpoint.connected && runsShortHanded(term!, membership.members));
  }

  /** Nothing is deployed until the nodes are there and have all loaded the topology. */
  private async gather({ isResuming, reconciler, succession }: Leadership): Promise<void> {
    const { clock, topology, cluster } = this.options;
    const missing = (): Member[] => this.members.filter(({ listed, isPresent }) => listed && !isPresent);
    let patient = true;
    const cancel = clock.after(GRACE_MS, () => {
      patient = !isResuming;
      this.progress.notify();
      const names = missing()
        .filter(({ spec }) => spec.remote)
        .map(({ id }) => id);
      if (names.length > 0)
        this.timeline.add({ kind: 'node', message: `waiting for ${names.join(', ')} to join` });
    });
    await this.progress.until(
      () => this.phase === 'stopping' || missing().every(({ spec }) => spec.remote && !patient),
    );
    cancel();
    if (this.phase === 'stopping') return;
    if (missing().length === 0)
      checkTags(
        topology,
        this.members.filter(({ listed }) => listed),
        cluster.open,
      );
    await succession.begin();
    if (this.phase !== 'gathering') return;
    this.phase = 'deploying';
    reconciler.wake();
  }

  private onProgress(): void {
    if (this.phase !== 'deploying' || this.isReadinessDue) return;
    this.isReadinessDue = true;
    this.options.clock.after(READINESS_MS_A_NODE * this.membership.members.size, () => {
      this.isReadinessDue = false;
      if (this.phase === 'deploying' && this.hasSettled()) this.phase = 'running';
      this.progress.notify();
    });
  }

  private onNodesChange(): void {
    if (this.phase !== 'gathering') this.term!.reconciler.wake();
    this.onProgress();
    this.progress.notify();
  }

  private async install(member: Member, session: WorkerSession): Promise<void> {
    session.installed = await session.connection.call('install', this.term!.job);
    session.held = session.installed.held;
    this.term!.placer.meet?.(member);
    if (member.spec.remote || this.phase === 'running') {
      this.timeline.add({ kind: 'node', node: member.id, message: `node ${member.id} is up` });
    }
    this.onNodesChange();
  }

  /** It is left out for a while, and then asked again from the start. */
  private onNodeFault(member: Member, error: unknown): void {
    const { session, id, listed } = member;
    if (listed || error instanceof Stranded) this.fault(messageOf(error), id);
    else this.timeline.add({ kind: 'failure', message: messageOf(error), node: id });
    if (session) [session.held, session.busy] = [undefined, false];
    this.onNodesChange();
    this.options.clock.after(
      RETRY_NODE_MS,
      () => member.session === session && this.membership.lose(member, 'it could not take up the topology'),
    );
  }

  private membershipEvents(): MembershipEvents {
    const { timeline } = this;
    return {
      tables: tablesIn(this.options.blobs),
      apiFor: (node) => ({
        ...this.term!.regions.reports,
        notice: (notice: Notice) => timeline.add({ ...notice, node }),
        rejected: (sample) => timeline.addRejection(sample),
        collectLetters: (parcel) =>
          this.term!.store.changeLetters({
            parcel: { ...parcel, node },
            maxBytes: this.options.topology.maxDeadLetterBytes,
          }),
        listedLetters: (ids) => listedOf(this.term!.store, ids),
        fault: (message) => this.fault(message, node),
      }),
      onJoin: (member, session) =>
        void this.install(member, session).catch(
          (error: unknown) => session.lost || this.onNodeFault(member, error),
        ),
      onWork: ({ id, peer, work }) => {
        this.ledger.record(id, peer!.incarnation, work!.totals, this.options.clock.monotonic());
        this.onProgress();
      },
      onLoss: ({ id }, reason) => {
        timeline.add({ kind: 'node', node: id, message: `node ${id} is down: ${reason}` });
        this.term!.regions.onWorkerLost();
        this.onNodesChange();
      },
      onSecond: () => this.checkHealth(),
      onCrash: ({ id }) => this.term!.regions.onCrash(id),
      onTurnedAway: (awaited, message) =>
        awaited?.listed ? this.fault(message) : timeline.add({ kind: 'warning', message }),
    };
  }
}
