import { Condition, type Serial } from '../platform/async.js';
import { backoffMs, pause, within } from '../platform/clock.js';
import { FreshetError, messageOf } from '../platform/errors.js';
import type { RegionStatus } from '../protocol/status.js';
import { Fenced } from '../stores/checkpoints/epochs.js';
import { CorruptFile } from '../stores/checkpoints/format.js';
import { MetadataFile } from '../stores/checkpoints/metadata-file.js';
import { PoisonRecordSearch } from './poison-record-search.js';
import { DeployFailed, Epoch, WorkerLost } from './epoch.js';
import type { RegionHost } from './host.js';
import { isSamePlan, type RegionPlan, workersOf } from './plan.js';
import { Redeliveries, type Redelivery } from './redelivery.js';

/** How long one region's careful step keeps the others waiting. */
const STEP_TURN_MS = 5_000;
/** How long a stop waits for a store that is down. */
const LAST_NOTE_MS = 2_000;

/** Keeps one region running on the plan that is wanted. Crashes, moves and restarts are all a new epoch. */
export class RegionDriver {
  state: RegionStatus['state'] = 'waiting';
  epoch: Epoch | undefined;
  plan: RegionPlan | undefined;
  private readonly condition = new Condition();
  private readonly stopping = new AbortController();
  private readonly caution: PoisonRecordSearch;
  private readonly redeliveries: Redeliveries;
  private readonly finished: Promise<void>;
  private failures = 0;

  constructor(
    private readonly host: RegionHost,
    readonly id: string,
    /** Regions step one at a time, so that a crash is not blamed on a neighbour. */
    private readonly stepTurns: Serial,
  ) {
    this.caution = new PoisonRecordSearch(new MetadataFile(host.store.blobs, `caution/${id}`));
    this.redeliveries = new Redeliveries(host.clock);
    this.finished = this.run().finally(() => this.redeliveries.refuseAll('the run has stopped'));
  }

  want(plan: RegionPlan | undefined): void {
    if (isSamePlan(plan, this.plan)) return;
    this.plan = plan;
    this.epoch?.leave();
    this.condition.notify();
  }

  /** Resolves with the number of letters that its tasks have taken, once a checkpoint covers them. */
  redeliver(redelivery: Redelivery): Promise<number> {
    if (this.stopping.signal.aborted) return Promise.reject(new FreshetError('the run has stopped'));
    const done = this.redeliveries.add(redelivery);
    this.epoch?.wake();
    return done;
  }

  /** A node's process has died. */
  onCrash(node: string): void {
    const wasHere = this.epoch && workersOf(this.epoch.plan).some((worker) => worker.node === node);
    if (wasHere) this.caution.onCrash();
    else this.caution.onCrashElsewhere(node);
  }

  /** Stops at a final barrier, after reading the logs for up to `drainMs`. */
  stop(drainMs: number): Promise<void> {
    this.stopping.abort();
    this.epoch?.leave(drainMs);
    this.condition.notify();
    return this.finished;
  }

  private async run(): Promise<void> {
    const { signal } = this.stopping;
    const canDeploy = (): boolean => !!this.plan && workersOf(this.plan).every(({ lost }) => !lost);
    await this.caution.load().catch((error: unknown) => this.report(error));
    for (;;) {
      await this.condition.until(() => signal.aborted || canDeploy());
      if (signal.aborted) break;
      // The plan may have changed while this turn was waiting for its go.
      if (!canDeploy()) continue;
      const epoch = (this.epoch = new Epoch(this.host, this.plan!));
      const error = await this.runEpoch(epoch).catch((thrown: unknown) => thrown);
      epoch.end();
      this.epoch = undefined;
      this.setState('waiting');
      if (error instanceof Fenced) return this.host.onStoreLost(error);
      // Running regions build on the latest checkpoint, so only a new start can go back to the one before.
      if (error instanceof CorruptFile)
        return this.host.onStoreLost(
          new FreshetError(`${error.message}: start again, to use the checkpoint before it`),
        );
      if (error instanceof WorkerLost) this.caution.onSilence(error.node);
      else if (error) {
        this.report(error);
        await pause(this.host.clock, backoffMs(++this.failures), signal);
      }
    }
    // Even without a final checkpoint, or the next run would take this stop for a crash.
    await within(
      this.host.clock,
      LAST_NOTE_MS,
      this.caution.rest(),
      () => new Error('its store does not answer'),
    ).catch((error: unknown) => this.report(error));
    this.setState('stopped');
  }

  private async runEpoch(epoch: Epoch): Promise<void> {
    this.setState('deploying');
    const heads = epoch.plan.region.heads.map(({ id }) => id);
    const isVerdict = this.caution.isVerdictDue(heads);
    // A sink may kill its node as it opens, and no record must be blamed for that.
    if (this.caution.nextStep(heads)) await this.inTurn(() => epoch.deploy({ awaitSinks: true, isVerdict }));
    else await epoch.deploy();
    if (this.caution.nextStep(heads)) await this.stepCarefully(epoch, heads, isVerdict);
    if (!this.caution.nextStep(heads)) {
      await epoch.unlessFailed(this.caution.expose(heads));
      epoch.start();
    }
    this.setState('running');
    const due = (): Promise<void> => epoch.checkpointDue(() => !this.redeliveries.isEmpty);
    for (await due(); !epoch.leaving; await due()) {
      await this.redeliveries.serve((redelivery) => epoch.takeCheckpoint({ final: false }, redelivery));
      this.failures = 0;
      await epoch.unlessFailed(this.caution.onCheckpoint(heads));
    }
    await epoch.takeCheckpoint({ final: true, drainMs: epoch.leaving.drainMs });
  }

  private async stepCarefully(epoch: Epoch, heads: string[], isVerdict: boolean): Promise<void> {
    this.host.notice({
      kind: 'warning',
      message: `region ${this.id} keeps crashing, so it reads a few records at a time to find the cause`,
    });
    const step = async (): Promise<void> => {
      // Late news of a crash has brought on the verdict, and the nodes must be told so first.
      if (!isVerdict && this.caution.isVerdictDue(heads)) return epoch.leave();
      const next = this.caution.nextStep(heads)!;
      await epoch.unlessFailed(this.caution.expose([next.head]));
      const { moved } = await epoch.takeCheckpoint({ final: false, step: next });
      await epoch.unlessFailed(this.caution.onStep(next, moved));
    };
    while (this.caution.nextStep(heads) && !epoch.leaving) await this.inTurn(step);
  }

  /** Work that outlasts its turn goes on, beside that of the next region. */
  private async inTurn(work: () => Promise<void>): Promise<void> {
    let begun: Promise<void> | undefined;
    await this.stepTurns
      .run(() => within(this.host.clock, STEP_TURN_MS, (begun = work()), () => new Error('its turn is over')))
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
