import { join } from 'node:path';
import { Serial } from '../platform/async.js';
import type { AssignOrder, Assignment, Installed, JobSpec, LogName } from '../protocol/membership.js';
import { changesFor, reviewState, type StateReview } from '../checkpoint/leftovers.js';
import type { BlobStore } from '../stores/blob-store.js';
import { MetadataFile } from '../stores/checkpoints/metadata-file.js';
import { CheckpointStore, holdsCheckpoints, type StateChange } from '../stores/checkpoints/store.js';
import type { SSTableStorage } from '../stores/checkpoints/sstables.js';
import type { Topology } from '../api/graph.js';
import { scopeOf } from '../api/execution-graph.js';
import { currentIdOf } from '../api/renames.js';
import type { WorkerContext } from './context.js';
import { LogDirectory } from './logs/log-directory.js';
import type { NodePlatform } from './platform.js';

/** What a remote node stores of a job, so that it can go on after a reboot with no coordinator. */
export interface StoredAssignment {
  job: JobSpec;
  /** `duties` is the stored name of the assignment. */
  duties: Assignment;
  /** The parts whose latest checkpoints are here, and not with the coordinator. */
  held: string[];
  /** The fresh starts that this node has made or come after. If absent, that of `job` alone. */
  freshIds?: string[];
  /** What must be renamed and deleted before `job` runs. It is stored first, so that a crash cannot leave it half done. */
  pending?: { states: StateChange[]; logs: LogName[] };
}

/** Holds one `StoredAssignment` for each job, under the job's name. */
export const assignmentsIn = (platform: NodePlatform, dataDir: string): BlobStore =>
  platform.openBlobs(join(dataDir, 'node', 'assignments'));

/** A job's assignment on this node, and the node's own checkpoint store, whose contents the assignment describes. */
export class AssignmentStore {
  /** Set once `openCheckpoints` has resolved. */
  checkpoints: CheckpointStore | undefined;
  private stored: StoredAssignment | undefined;
  private freshIds: string[] = [];
  /** A local node keeps its assignment in memory only. */
  private readonly file: MetadataFile<StoredAssignment> | undefined;
  /** The outbox may open the checkpoint store while an order does. */
  private readonly openings = new Serial();
  private readonly logs: LogDirectory;

  constructor(private readonly context: WorkerContext) {
    const { platform, dataDir, jobName, isRemote } = context;
    this.file = isRemote ? new MetadataFile(assignmentsIn(platform, dataDir), jobName) : undefined;
    this.logs = new LogDirectory(context);
  }

  get assignment(): Assignment | undefined {
    return this.stored?.duties;
  }

  async load(): Promise<StoredAssignment | undefined> {
    const stored = (this.stored = await this.file?.read());
    this.freshIds = stored?.freshIds ?? (stored?.job.freshId ? [stored.job.freshId] : []);
    return stored;
  }

  openCheckpoints(): Promise<CheckpointStore> {
    const { endpoint, coordinator } = this.context;
    const takeOver = () =>
      CheckpointStore.takeOver(this.openBlobs(), endpoint.self.incarnation, coordinator.warn);
    return this.openings.run(async () => (this.checkpoints ??= await takeOver()));
  }

  /**
   * Each `--fresh` is honoured once, even if coordinators with other ids, or with none, take turns. For a local
   * node, the server does the deleting.
   */
  isFreshStart({ freshId }: JobSpec): boolean {
    return this.context.isRemote && !!freshId && !!this.stored && !this.freshIds.includes(freshId);
  }

  /** Whether `next` has no use for a log of the present assignment. */
  dropsLog(topology: Topology, next: Assignment): boolean {
    return this.assignment!.logs.some(
      (old) => !next.logs.some(({ id, kind }) => kind === old.kind && id === currentIdOf(topology, old.id)),
    );
  }

  /** The state and logs that are stored here, and how that state fits `topology`. */
  async describe(topology: Topology): Promise<Installed> {
    return { ...(await this.review(topology)), held: this.stored?.held ?? [], logs: this.logs.list() };
  }

  /** Deletes the job's logs, state and dead letters. */
  deleteAll(): void {
    this.context.platform.remove(this.context.folder);
    this.stored = this.checkpoints = undefined;
  }

  async deleteWithAssignment(): Promise<void> {
    await this.file?.delete();
    this.deleteAll();
  }

  /** Stores a new assignment, and adopts, renames and deletes state and logs to match it. */
  async update(
    { job, topology }: { job: JobSpec; topology: Topology },
    { assignment, restore, stale = [], discard }: AssignOrder,
    inheritedTables?: SSTableStorage,
  ): Promise<void> {
    const changes = changesFor(await this.review(topology), discard?.steps ?? []);
    const isStale = ({ to }: StateChange): boolean => to !== undefined && stale.includes(to);
    const states = changes.map((change) => (isStale(change) ? { state: change.state } : change));
    const logs = discard?.logs ?? [];

    const heldBefore = this.stored?.held ?? [];
    const kept = new Set(
      heldBefore.map((part) => currentIdOf(topology, part)).filter((part) => !stale.includes(part)),
    );
    const held = new Set([...kept, ...assignment.standalone.flatMap(scopeOf)]);
    if (stale.length > 0) await (await this.openCheckpoints()).discard(stale);
    if (restore && held.size > kept.size)
      await (await this.openCheckpoints()).importState(restore, inheritedTables!);

    const isRenamed = heldBefore.some((part) => !held.has(part));
    const pending = isRenamed || states.length + logs.length > 0 ? { states, logs } : undefined;
    const freshIds = [...new Set([...this.freshIds, job.freshId ?? []].flat())];
    await this.save({ job, duties: assignment, held: [...held], freshIds, pending });
    this.freshIds = freshIds;
    await this.finishPending(topology);
    // The checkpoint store may hold dead letters that the coordinator has yet to get.
    if (this.file && !this.checkpoints && (await holdsCheckpoints(this.openBlobs())))
      await this.openCheckpoints();
  }

  /** Carries out the stored renames and deletions, which a crash may have interrupted. */
  async finishPending(topology: Topology): Promise<void> {
    if (!this.stored?.pending) return;
    const { pending, ...rest } = this.stored;
    if (this.file)
      await (
        await this.openCheckpoints()
      ).migrateState(pending.states, (unit) => currentIdOf(topology, unit));
    for (const log of pending.logs) this.logs.remove(log);
    await this.save(rest);
  }

  /** Deletes the state of parts that the coordinator has taken over. */
  async disown(scope: string[]): Promise<void> {
    const stored = this.stored!;
    await this.save({ ...stored, held: stored.held.filter((part) => !scope.includes(part)) });
    await (await this.openCheckpoints()).discard(scope);
  }

  private async review(topology: Topology): Promise<StateReview> {
    const held = this.stored?.held ?? [];
    if (held.length === 0) return { renames: [], leftovers: [] };
    return reviewState(topology, await this.openCheckpoints(), (unit) => held.includes(unit));
  }

  private async save(stored: StoredAssignment): Promise<void> {
    await this.file?.write(stored);
    this.stored = stored;
  }

  private openBlobs(): BlobStore {
    return this.context.platform.openBlobs(join(this.context.folder, 'state'));
  }
}
