// Deploys one epoch and coordinates its checkpoints. An epoch is one deployment of one region, from a restore to a
// final barrier or a failure.
//
// To take a checkpoint, the coordinator has the log readers put a barrier among their records. Each task sends a
// snapshot when the barrier has reached it on all inputs, and the snapshots are stored together. The invariants:
// - A checkpoint is consistent. Its state and dead letters reflect exactly the records before its log offsets.
// - A checkpoint is stored whole or not at all, and only one is in progress at a time.
// - An epoch claims a new number from the store before it restores. The store then refuses an older owner's commits.
// - Nothing irreversible happens before a checkpoint is stored. Only then may the next region read what a buffer
//   gained, and logs are trimmed only to the checkpoint before, so that either of the two can be restored.
// - A failure ends the epoch, and every method that waits then throws. Recovery is always a new epoch.
import { Condition } from '../platform/async.js';
import { backoffMs, type Cancel } from '../platform/clock.js';
import { ensure } from '../platform/collections.js';
import { asError, FreshetError, messageOf } from '../platform/errors.js';
import { randomName } from '../platform/random.js';
import type {
  BarrierOrder,
  DeployOrder,
  EpochRef,
  SnapshotReport,
  TaskOrder,
  TaskRef,
} from '../protocol/regions.js';
import { Fenced } from '../stores/checkpoints/epochs.js';
import type { Checkpoint } from '../stores/checkpoints/store.js';
import { scopeOf } from '../api/execution-graph.js';
import { type StoredLetter, taskFor } from '../api/letter.js';
import type { Offset, TaskSnapshot } from '../api/snapshot.js';
import { assembleCheckpoint, pick, assignState } from './state-assignment.js';
import type { RegionHost } from './host.js';
import { ordersFor, type RegionPlan, type Worker } from './plan.js';
import type { Redelivery } from './redelivery.js';

/** A stalled sink must not keep a region from moving or stopping. The results that it holds are recovered from the log. */
const FINAL_BARRIER_MS = 10_000;

export class WorkerLost extends FreshetError {
  constructor(readonly node: string) {
    super(`node ${node} was lost`);
  }
}

export class DeployFailed extends FreshetError {}

export class CheckpointCoordinator {
  epoch = 0;
  /** The number of the last checkpoint that this epoch completed. */
  checkpoint = 0;
  /** Why the next checkpoint cannot be stored, while it cannot. */
  storeError: string | undefined;
  /** Set once the epoch should end at a final barrier. */
  finishing: { drainMs: number } | undefined;
  readonly ref: EpochRef;
  private readonly orders: Map<Worker, TaskOrder[]>;
  private readonly condition = new Condition();
  private readonly timers = new Set<Cancel>();
  private snapshots = new Map<string, TaskSnapshot>();
  private lastOffsets = new Map<string, Offset>();
  private changed = false;
  /** Tasks that hold so many dead letters that they have paused until the next checkpoint begins. */
  private readonly pausedForLetters = new Set<string>();
  private isCheckpointing = false;
  private hasDeadline = false;
  private failure: Error | undefined;

  constructor(
    private readonly host: RegionHost,
    readonly plan: RegionPlan,
  ) {
    this.ref = { region: plan.region.id, tag: randomName(host.random) };
    this.orders = ordersFor(plan, this.ref.tag);
  }

  /** Restores the latest checkpoint, and deploys each worker's tasks with the state assigned to them. */
  async deploy(options?: Pick<DeployOrder, 'awaitSinks' | 'isLastAttempt'>): Promise<void> {
    const { store, topology, startedAt } = this.host;
    this.epoch = await this.unlessFailed(store.epochs.claim());
    const restored = await this.unlessFailed(store.load(scopeOf(this.plan.region)));
    this.lastOffsets = restored.read;
    const deployments = [...this.orders].map(([worker, tasks]) =>
      worker
        .deploy({
          ...this.ref,
          ...options,
          tasks,
          startedAt,
          restore: assignState(topology, restored, tasks),
        })
        .catch((error: unknown) => {
          throw worker.lost
            ? new WorkerLost(worker.node)
            : new DeployFailed(`node ${worker.node}: ${messageOf(error)}`);
        }),
    );
    await this.unlessFailed(Promise.all(deployments));
  }

  start(): void {
    for (const worker of this.headWorkers()) worker.start(this.ref);
  }

  /** Resolves when an interval has passed and there is something to save, or when a checkpoint is needed at once. */
  async checkpointDue(isRequested: () => boolean): Promise<void> {
    const isUrgent = (): boolean => !!this.finishing || this.pausedForLetters.size > 0 || isRequested();
    await this.wait(this.host.checkpointMs, isUrgent);
    await this.until(() => this.changed || isUrgent());
  }

  /** Resolves to whether any log offset advanced, and to the number of redelivered letters that the checkpoint covers. */
  async triggerCheckpoint(
    order: Pick<BarrierOrder, 'final' | 'drainMs' | 'batch'>,
    redelivery?: Redelivery,
  ): Promise<{ advanced: boolean; redelivered: number }> {
    this.snapshots = new Map();
    this.isCheckpointing = true;
    for (const task of this.pausedForLetters) this.resume(task);
    const ids = redelivery ? await this.unlessFailed(this.redeliver(redelivery)) : [];

    const number = this.host.store.nextNumber();
    this.changed = false;
    for (const worker of this.headWorkers()) worker.barrier({ ...this.ref, checkpoint: number, ...order });
    await this.until(() => this.snapshots.size === this.plan.locations.size);
    this.isCheckpointing = false;

    const checkpoint = assembleCheckpoint(this.host.topology, this.plan.region, this.snapshots);
    if (ids.length > 0) checkpoint.letters = { ...checkpoint.letters, [redelivery!.recordAs]: ids };
    await this.commit(checkpoint);
    if (checkpoint.letters) this.host.onLetters?.();
    const keep = this.host.store.savepoints.unread;
    for (const [worker, tasks] of this.orders) {
      const [trim, release] = [pick(this.lastOffsets, tasks), pick(checkpoint.written, tasks)];
      if (trim.size + release.size > 0) worker.commit({ ...this.ref, trim, release, keep });
    }
    const advanced = [...checkpoint.read].some(
      ([head, { position }]) => position !== this.lastOffsets.get(head)?.position,
    );
    [this.checkpoint, this.lastOffsets] = [number, checkpoint.read];
    return { advanced, redelivered: ids.length };
  }

  /** Asks for a final checkpoint, and fails the epoch if that takes too long. */
  finish(drainMs = 0): void {
    if (this.hasDeadline) return;
    this.hasDeadline = true;
    this.finishing ??= { drainMs };
    this.after(this.finishing.drainMs + FINAL_BARRIER_MS, () =>
      this.fail(
        new FreshetError(
          'it did not drain in time, so what followed its last checkpoint will be processed again',
        ),
      ),
    );
    this.condition.notify();
  }

  /** Asks for a final checkpoint, however long it takes: a rescaling can wait, and must not repeat a result. */
  finishWithoutDeadline(): void {
    if (this.finishing) return;
    this.finishing = { drainMs: 0 };
    // Otherwise the queues would fill again behind the barrier that is under way.
    if (this.isCheckpointing) for (const worker of this.headWorkers()) worker.pause(this.ref);
    this.condition.notify();
  }

  onChange(): void {
    this.changed = true;
    this.condition.notify();
  }

  onLettersFull({ task }: TaskRef): void {
    if (this.isCheckpointing && !this.snapshots.has(task)) return this.resume(task);
    this.pausedForLetters.add(task);
    this.condition.notify();
  }

  /** Makes `checkpointDue` test its conditions again. */
  wake(): void {
    this.condition.notify();
  }

  onSnapshot({ task, snapshot }: SnapshotReport): void {
    this.snapshots.set(task, snapshot);
    if (this.snapshots.size === this.plan.locations.size) this.condition.notify();
  }

  checkWorkers(): void {
    const lost = [...this.orders.keys()].find((worker) => worker.lost);
    if (lost) this.fail(new WorkerLost(lost.node));
  }

  fail(error: Error): void {
    this.failure ??= error;
    this.condition.notify();
  }

  end(): void {
    for (const cancel of this.timers) cancel();
    for (const worker of this.orders.keys()) worker.stop(this.ref);
    this.host.store.dropUnusedTables(this.ref.tag);
  }

  /** Settles as `work` does, unless the epoch fails first. A failure of `work` fails the epoch. */
  async unlessFailed<T>(work: Promise<T>): Promise<T> {
    let done = false;
    const onDone = (): void => {
      done = true;
      this.condition.notify();
    };
    work.then(onDone, (error) => this.fail(asError(error)));
    await this.until(() => done);
    return work;
  }

  private resume(task: string): void {
    this.pausedForLetters.delete(task);
    this.plan.locations.get(task)!.worker.resume({ ...this.ref, task });
  }

  /** Resolves to the letters' ids once their tasks have taken them, so that the next barrier follows them all. */
  private async redeliver(redelivery: Redelivery): Promise<number[]> {
    const { region, locations } = this.plan;
    const byTask = new Map<string, StoredLetter[]>();
    for (const letter of await redelivery.choose()) {
      const task = taskFor(this.host.topology, region, letter);
      if (task) ensure(byTask, task, () => []).push(letter);
    }
    await Promise.all(
      [...byTask].map(([task, letters]) =>
        locations.get(task)!.worker.redeliver({ ...this.ref, task, letters }),
      ),
    );
    return [...byTask.values()].flat().map(({ id }) => id);
  }

  /** Retries while the store is down. Tuples keep flowing meanwhile, and only the logs grow. */
  private async commit(checkpoint: Checkpoint): Promise<void> {
    for (let failures = 1; ; failures++) {
      const attempt = this.host.store.commit(checkpoint).then(() => undefined, asError);
      const error = await this.unlessFailed(attempt);
      this.storeError = error?.message;
      if (!error) return;
      if (error instanceof Fenced) throw error;
      if (failures === 1)
        this.host.notice({
          kind: 'warning',
          message: `cannot store checkpoints: ${error.message}; trying again`,
        });
      await this.wait(backoffMs(failures), () => false);
    }
  }

  private headWorkers(): Worker[] {
    return [...this.orders]
      .filter(([, tasks]) => tasks.some(({ isHead }) => isHead))
      .map(([worker]) => worker);
  }

  private async until(holds: () => unknown): Promise<void> {
    await this.condition.until(() => this.failure ?? holds());
    if (this.failure) throw this.failure;
  }

  private async wait(ms: number, orUntil: () => unknown): Promise<void> {
    let elapsed = false;
    this.after(ms, () => {
      elapsed = true;
      this.condition.notify();
    });
    await this.until(() => elapsed || orUntil());
  }

  private after(ms: number, action: () => void): void {
    const cancel = this.host.clock.after(ms, () => {
      this.timers.delete(cancel);
      action();
    });
    this.timers.add(cancel);
  }
}
