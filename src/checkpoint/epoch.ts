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
import { assemble, pick, shareOf } from './assembly.js';
import type { RegionHost } from './host.js';
import { ordersFor, type RegionPlan, type Worker } from './plan.js';
import type { Redelivery } from './redelivery.js';

/** A stalled sink must not keep a region from moving or stopping. What it holds is replayed. */
const FINAL_BARRIER_MS = 10_000;

export class WorkerLost extends FreshetError {
  constructor(readonly node: string) {
    super(`node ${node} was lost`);
  }
}

export class DeployFailed extends FreshetError {}

/** One deployment of one region, from a checkpoint to a final barrier or a failure. Its methods throw after a failure. */
export class Epoch {
  number = 0;
  checkpoint = 0;
  /** Why the next checkpoint cannot be stored, while it cannot. */
  storeError: string | undefined;
  /** Set once it should end at a final barrier. */
  leaving: { drainMs: number } | undefined;
  readonly ref: EpochRef;
  private readonly orders: Map<Worker, TaskOrder[]>;
  private readonly condition = new Condition();
  private readonly timers = new Set<Cancel>();
  private snapshots = new Map<string, TaskSnapshot>();
  private lastRead = new Map<string, Offset>();
  private changed = false;
  /** Tasks that have stopped until the next checkpoint begins. */
  private readonly crowded = new Set<string>();
  private isCheckpointing = false;
  private failure: Error | undefined;

  constructor(
    private readonly host: RegionHost,
    readonly plan: RegionPlan,
  ) {
    this.ref = { region: plan.region.id, tag: randomName(host.random) };
    this.orders = ordersFor(plan, this.ref.tag);
  }

  async deploy(options?: Pick<DeployOrder, 'awaitSinks' | 'isVerdict'>): Promise<void> {
    const { store, topology, startedAt } = this.host;
    this.number = await this.unlessFailed(store.epochs.claim());
    const restored = await this.unlessFailed(store.load(scopeOf(this.plan.region)));
    this.lastRead = restored.read;
    const deployments = [...this.orders].map(([worker, tasks]) =>
      worker
        .deploy({ ...this.ref, ...options, tasks, startedAt, restore: shareOf(topology, restored, tasks) })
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

  /** Resolves when an interval has passed and there is something to save, or it is time to leave. */
  async checkpointDue(isAskedFor: () => boolean): Promise<void> {
    const isUrgent = (): boolean => !!this.leaving || this.crowded.size > 0 || isAskedFor();
    await this.wait(this.host.topology.checkpointMs, isUrgent);
    await this.until(() => this.changed || isUrgent());
  }

  /** Sends a barrier through the region, and stores what it gathers. It says whether any head had moved, and how many letters it covers. */
  async takeCheckpoint(
    order: Pick<BarrierOrder, 'final' | 'drainMs' | 'step'>,
    redelivery?: Redelivery,
  ): Promise<{ moved: boolean; replayed: number }> {
    this.snapshots = new Map();
    this.isCheckpointing = true;
    for (const task of this.crowded) this.proceed(task);
    const ids = redelivery ? await this.unlessFailed(this.redeliver(redelivery)) : [];

    const number = this.host.store.nextNumber();
    this.changed = false;
    for (const worker of this.headWorkers()) worker.barrier({ ...this.ref, checkpoint: number, ...order });
    await this.until(() => this.snapshots.size === this.plan.locations.size);
    this.isCheckpointing = false;

    const checkpoint = assemble(this.host.topology, this.plan.region, this.snapshots);
    if (ids.length > 0) checkpoint.letters = { ...checkpoint.letters, [redelivery!.recordAs]: ids };
    await this.store(checkpoint);
    if (checkpoint.letters) this.host.onLetters?.();
    for (const [worker, tasks] of this.orders) {
      const [trim, release] = [pick(this.lastRead, tasks), pick(checkpoint.written, tasks)];
      if (trim.size + release.size > 0) worker.commit({ ...this.ref, trim, release });
    }
    const moved = [...checkpoint.read].some(
      ([head, { position }]) => position !== this.lastRead.get(head)?.position,
    );
    [this.checkpoint, this.lastRead] = [number, checkpoint.read];
    return { moved, replayed: ids.length };
  }

  leave(drainMs = 0): void {
    if (this.leaving) return;
    this.leaving = { drainMs };
    this.after(drainMs + FINAL_BARRIER_MS, () =>
      this.fail(
        new FreshetError(
          'it did not drain in time, so what followed its last checkpoint will be processed again',
        ),
      ),
    );
    this.condition.notify();
  }

  onChange(): void {
    this.changed = true;
    this.condition.notify();
  }

  onCrowded({ task }: TaskRef): void {
    if (this.isCheckpointing && !this.snapshots.has(task)) return this.proceed(task);
    this.crowded.add(task);
    this.condition.notify();
  }

  /** Has `checkpointDue` look again. */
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

  async unlessFailed<T>(work: Promise<T>): Promise<T> {
    let done = false;
    const finish = (): void => {
      done = true;
      this.condition.notify();
    };
    work.then(finish, (error) => this.fail(asError(error)));
    await this.until(() => done);
    return work;
  }

  private proceed(task: string): void {
    this.crowded.delete(task);
    this.plan.locations.get(task)!.worker.proceed({ ...this.ref, task });
  }

  /** Gives the ids of the letters, once their tasks have taken them. The next barrier then comes after them all. */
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

  /** Tuples flow on while the store is down: only the logs grow. */
  private async store(checkpoint: Checkpoint): Promise<void> {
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
