import { Condition, type Serial } from '../platform/async.js';
import { backoffMs, pause, within } from '../platform/clock.js';
import { FreshetError, messageOf } from '../platform/errors.js';
import type { RegionStatus } from '../protocol/status.js';
import { Fenced } from '../stores/checkpoints/epochs.js';
import { CorruptFile } from '../stores/checkpoints/format.js';
import { MetadataFile } from '../stores/checkpoints/metadata-file.js';
import { CheckpointCoordinator, DeployFailed, WorkerLost } from './checkpoint-coordinator.js';
import { CrashTracker } from './crash-tracker.js';
import type { RegionHost } from './host.js';
import { isRescaling, isSamePlan, type RegionPlan, workersOf } from './plan.js';
import { Redeliveries, type Redelivery } from './redelivery.js';

/** How long one batch of a region's search for a poison record may keep other regions' searches waiting. */
const SEARCH_LOCK_MS = 5_000;
/** How long a stop waits for a store that is down. */
const LAST_WRITE_MS = 2_000;

/** Keeps one region running on the plan that is wanted. A crash, a move, a rescaling and a restart each begin a new epoch. */
export class RegionDriver {
  state: RegionStatus['state'] = 'waiting';
  /** The current epoch's checkpoint coordinator. */
  coordinator: CheckpointCoordinator | undefined;
  plan: RegionPlan | undefined;
  private readonly condition = new Condition();
  private readonly stopping = new AbortController();
  private readonly crashes: CrashTracker;
  private readonly redeliveries: Redeliveries;
  private readonly finished: Promise<void>;
  private failures = 0;

  constructor(
    private readonly host: RegionHost,
    readonly id: string,
    /** One region at a time searches for a poison record, so that a crash is not blamed on the wrong region. */
    private readonly searchLock: Serial,
  ) {
    // `caution` is the stored name of the tracker's files.
    this.crashes = new CrashTracker(new MetadataFile(host.store.blobs, `caution/${id}`));
    this.redeliveries = new Redeliveries(host.clock);
    this.finished = this.run().finally(() => this.redeliveries.refuseAll('the run has stopped'));
  }

  want(plan: RegionPlan | undefined): void {
    if (isSamePlan(plan, this.plan)) return;
    this.plan = plan;
    const { coordinator } = this;
    if (plan && coordinator && isRescaling(coordinator.plan, plan)) coordinator.finishWithoutDeadline();
    else coordinator?.finish();
    this.condition.notify();
  }

  /** Resolves with the number of letters that the region's tasks have taken, once a checkpoint covers them. */
  redeliver(redelivery: Redelivery): Promise<number> {
    if (this.stopping.signal.aborted) return Promise.reject(new FreshetError('the run has stopped'));
    const done = this.redeliveries.add(redelivery);
    this.coordinator?.wake();
    return done;
  }

  /** A node's process has died. */
  onCrash(node: string): void {
    const wasHere =
      this.coordinator && workersOf(this.coordinator.plan).some((worker) => worker.node === node);
    if (wasHere) this.crashes.onCrash();
    else this.crashes.onCrashElsewhere(node);
  }

  /** Stops at a final barrier, after reading the logs for up to `drainMs`. */
  stop(drainMs: number): Promise<void> {
    this.stopping.abort();
    this.coordinator?.finish(drainMs);
    this.condition.notify();
    return this.finished;
  }

  private async run(): Promise<void> {
    const { signal } = this.stopping;
    const canDeploy = (): boolean => !!this.plan && workersOf(this.plan).every(({ lost }) => !lost);
    await this.crashes.load(this.host.isBystander).catch((error: unknown) => this.report(error));
    for (;;) {
      await this.condition.until(() => signal.aborted || canDeploy());
      if (signal.aborted) break;
      // The plan may have changed between the end of the wait and this line.
      if (!canDeploy()) continue;
      const coordinator = (this.coordinator = new CheckpointCoordinator(this.host, this.plan!));
      const error = await this.runEpoch(coordinator).catch((thrown: unknown) => thrown);
      coordinator.end();
      this.coordinator = undefined;
      this.setState('waiting');
      if (error instanceof Fenced) return this.host.onStoreLost(error);
      // Running regions build on the latest checkpoint, so only a new start can go back to the one before.
      if (error instanceof CorruptFile)
        return this.host.onStoreLost(
          new FreshetError(`${error.message}: start again, to use the checkpoint before it`),
        );
      if (error instanceof WorkerLost) this.crashes.onNodeLost(error.node);
      else if (error) {
        this.report(error);
        await pause(this.host.clock, backoffMs(++this.failures), signal);
      }
    }
    // Needed even without a final checkpoint, or the next run would take this stop for a crash.
    await within(
      this.host.clock,
      LAST_WRITE_MS,
      this.crashes.endReading(),
      () => new Error('its store does not answer'),
    ).catch((error: unknown) => this.report(error));
    this.setState('stopped');
  }

  private async runEpoch(coordinator: CheckpointCoordinator): Promise<void> {
    this.setState('deploying');
    const logs = coordinator.plan.region.heads.map(({ id }) => id);
    const isSearching = (): boolean => this.crashes.nextBatch(logs) !== undefined;
    const isLastAttempt = this.crashes.isLastAttempt(logs);
    // Awaiting the sinks keeps a crash while a sink is opening from being blamed on a record.
    if (isSearching())
      await this.withSearchLock(() => coordinator.deploy({ awaitSinks: true, isLastAttempt }));
    else await coordinator.deploy();
    if (isSearching()) await this.searchForPoison(coordinator, logs, isLastAttempt);
    if (!isSearching()) {
      await coordinator.unlessFailed(this.crashes.beginReading(logs));
      coordinator.start();
    }
    this.setState('running');
    const due = (): Promise<void> => coordinator.checkpointDue(() => !this.redeliveries.isEmpty);
    for (await due(); !coordinator.finishing; await due()) {
      await this.redeliveries.serve((redelivery) =>
        coordinator.triggerCheckpoint({ final: false }, redelivery),
      );
      this.failures = 0;
      await coordinator.unlessFailed(this.crashes.onCheckpoint(logs));
    }
    await coordinator.triggerCheckpoint({ final: true, drainMs: coordinator.finishing.drainMs });
  }

  /** Reads small batches, with a checkpoint after each, until the search is over or the epoch must finish. */
  private async searchForPoison(
    coordinator: CheckpointCoordinator,
    logs: string[],
    deployedAsLastAttempt: boolean,
  ): Promise<void> {
    this.host.notice({
      kind: 'warning',
      message: `region ${this.id} keeps crashing, so it reads a few records at a time to find the cause`,
    });
    const readBatch = async (): Promise<void> => {
      // Late news of a crash has made this the last attempt. The nodes learn that only from a new deployment.
      if (!deployedAsLastAttempt && this.crashes.isLastAttempt(logs)) return coordinator.finish();
      const batch = this.crashes.nextBatch(logs)!;
      await coordinator.unlessFailed(this.crashes.beginReading([batch.head]));
      const { advanced } = await coordinator.triggerCheckpoint({ final: false, batch });
      await coordinator.unlessFailed(this.crashes.onBatchRead(batch, advanced));
    };
    while (this.crashes.nextBatch(logs) && !coordinator.finishing) await this.withSearchLock(readBatch);
  }

  /** Slow work loses the lock but is not cancelled: it goes on beside the next region's work. */
  private async withSearchLock(work: () => Promise<void>): Promise<void> {
    let begun: Promise<void> | undefined;
    await this.searchLock
      .run(() =>
        within(this.host.clock, SEARCH_LOCK_MS, (begun = work()), () => new Error('the lock has expired')),
      )
      .catch(() => begun);
  }

  private report(error: unknown): void {
    if (error instanceof DeployFailed) this.host.onFault(error.message);
    else this.host.notice({ kind: 'failure', message: `region ${this.id}: ${messageOf(error)}` });
  }

  private setState(state: RegionStatus['state']): void {
    this.state = state;
    this.host.onStateChange();
  }
}
