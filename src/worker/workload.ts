import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { Serial } from '../platform/async.js';
import { encode } from '../platform/codec.js';
import { randomName } from '../platform/random.js';
import type {
  AssignOrder,
  Assignment,
  Installed,
  Job,
  LogName,
  LogWithOffset,
} from '../protocol/membership.js';
import { unwrapKey } from '../protocol/secrets.js';
import { changesFor, reviewState, type StateReview } from '../checkpoint/leftovers.js';
import type { BlobStore } from '../stores/blob-store.js';
import type { MetadataFile } from '../stores/checkpoints/metadata-file.js';
import {
  type Checkpoint,
  CheckpointStore,
  holdsCheckpoints,
  type StateChange,
} from '../stores/checkpoints/store.js';
import type { TableArchive } from '../stores/checkpoints/tables.js';
import type { Log } from '../log/log.js';
import type { Topology } from '../api/graph.js';
import { scopeOf } from '../api/execution-graph.js';
import { currentIdOf } from '../api/renames.js';
import type { Offset } from '../api/snapshot.js';
import { Installation, type WorkerContext } from './installation.js';
import { LetterOutbox } from './letter-outbox.js';
import { Shelf } from './logs/shelf.js';
import { Standalone } from './standalone.js';

/** How long standalone regions go on reading a log that the next version has no use for. */
const DRAIN_MS = 5_000;

/** What a remote node stores of a topology, so that it can go on after a reboot with no coordinator. */
export interface StoredAssignment {
  job: Job;
  duties: Assignment;
  /** The parts whose latest checkpoints are here, and not with the coordinator. */
  held: string[];
  /** The fresh starts that this node has made or come after. Without it, that of `job` alone. */
  freshIds?: string[];
  /** What must be renamed and deleted before `job` runs. It is stored first, so that a crash cannot leave it half done. */
  pending?: { states: StateChange[]; logs: LogName[] };
}

const isSameJob = (a: Job, b: Job): boolean => encode(a).equals(encode(b));

/** What a node does for one topology whether or not a coordinator is there. Call one method at a time. */
export class Workload {
  site: Installation | undefined;
  standalone: Standalone | undefined;
  readonly outbox: LetterOutbox;
  /** Loaded, and waiting to take the place of `site`. */
  private next: Installation | undefined;
  private assignment: StoredAssignment | undefined;
  private store: CheckpointStore | undefined;
  /** The outbox may open the store at any time. */
  private readonly openings = new Serial();
  private readonly shelf: Shelf;

  constructor(
    private readonly premises: WorkerContext,
    private readonly clusterKey: Uint8Array,
    /** Absent on a node that ends with its coordinator. */
    private readonly record: MetadataFile<StoredAssignment> | undefined,
  ) {
    this.shelf = new Shelf(premises.platform, premises.folder);
    this.outbox = new LetterOutbox({
      clock: premises.clock,
      list: randomName(premises.platform.random),
      store: record && { open: () => this.openStore(), ifOpen: () => this.store },
      coordinator: () => premises.uplink.coordinator(),
      warn: this.warn,
    });
  }

  get newest(): Installation | undefined {
    return this.next ?? this.site;
  }

  async resume(): Promise<void> {
    const stored = (this.assignment = await this.record?.read());
    if (!stored || stored.job.simulated) return;
    await this.install(stored.job);
    await this.assign({ duties: stored.duties });
  }

  async install(job: Job): Promise<Installed> {
    await this.next?.close();
    this.next = undefined;
    if (!this.site || !isSameJob(job, this.site.job)) {
      const topology = await this.premises.platform.loadTopology(job.bundle);
      this.next = new Installation(
        this.premises,
        job,
        topology,
        unwrapKey(this.clusterKey, job.wrappedSealKey),
        this.outbox,
      );
    }
    if (this.isFreshStart(job)) return { held: [], renames: [], leftovers: [], logs: [] };
    await this.finishPending();
    const review = await this.review(this.newest!.topology);
    return { held: this.assignment?.held ?? [], ...review, logs: this.shelf.list() };
  }

  /** How many records would never be read, if no step went on with this log. */
  async countUnread({ log: name, read, written }: LogWithOffset): Promise<number> {
    const isOpen = this.assignment?.duties.logs.some(({ id, kind }) => id === name.id && kind === name.kind);
    const open = isOpen ? this.site?.logs.get(name.id) : undefined;
    const own = this.store?.manifest;
    const count = (log: Pick<Log<unknown>, 'start' | 'end' | 'released' | 'positionOf'>): number => {
      const furthest = (marks: (Offset | undefined)[]): number =>
        Math.max(log.start, ...marks.map((mark) => log.positionOf(mark) ?? 0));
      // What follows a buffer's last checkpoint is still in the logs before it.
      const end =
        name.kind === 'source'
          ? log.end
          : Math.max(log.released, furthest([...written, own?.written.get(name.id)]));
      // A standalone region that has caught up is drained before it stops.
      return Math.max(
        0,
        end - Math.max(open?.reader?.position ?? 0, furthest([...read, own?.read.get(name.id)])),
      );
    };
    return open ? count(open.log) : this.shelf.inspect(name, this.warn, count);
  }

  /** `source` has the tables of the inheritance. */
  async assign(
    { duties, inheritance, formerLogs, stale = [], discard }: AssignOrder,
    source?: TableArchive,
  ): Promise<void> {
    const site = this.newest!;
    if (this.next && this.standalone && this.givesUpLog(site.topology, duties)) {
      await this.site?.closeSources();
      await this.stopStandalone(DRAIN_MS);
    }
    if (
      this.next ||
      stale.length > 0 ||
      !isDeepStrictEqual(duties.standalone, this.assignment?.duties.standalone)
    ) {
      await this.stopStandalone();
    }
    if (this.next) await this.site?.close();
    [this.site, this.next] = [site, undefined];
    const freshIds = [...new Set([...this.freshIds, site.job.freshId ?? []].flat())];
    if (this.isFreshStart(site.job)) {
      await this.outbox.stop();
      this.premises.platform.remove(this.premises.folder);
      this.assignment = this.store = undefined;
    }

    const changes = changesFor(await this.review(site.topology), discard?.steps ?? []);
    const isStale = ({ to }: StateChange): boolean => to !== undefined && stale.includes(to);
    const states = changes.map((change) => (isStale(change) ? { state: change.state } : change));
    const held = new Set(this.heldUnder(site.topology).filter((part) => !stale.includes(part)));
    const heldBefore = held.size;
    for (const part of duties.standalone.flatMap(scopeOf)) held.add(part);
    if (stale.length > 0) await (await this.openStore()).discard(stale);
    if (inheritance && held.size > heldBefore) await (await this.openStore()).adopt(inheritance, source!);
    const logs = discard?.logs ?? [];
    const isRenamed = this.assignment?.held.some((part) => !held.has(part));
    const pending = isRenamed || states.length + logs.length > 0 ? { states, logs } : undefined;
    await this.save({ job: site.job, duties, held: [...held], freshIds, pending });
    await this.finishPending();

    // It may hold dead letters that the coordinator has yet to get.
    if (this.record && !this.store && (await holdsCheckpoints(this.openBlobs()))) await this.openStore();
    await site.keepLogs(duties.logs, formerLogs);
    if (duties.standalone.length === 0) return;
    this.standalone ??= new Standalone(site, await this.openStore(), duties.standalone, this.premises.uplink);
  }

  async tables(): Promise<TableArchive> {
    return (await this.openStore()).tables;
  }

  async handOver(scope: string[]): Promise<Checkpoint> {
    const checkpoint = await (await this.openStore()).load(scope);
    // Otherwise the next driver could be handed letters that this checkpoint already covers.
    await this.outbox.reportReplays();
    return checkpoint;
  }

  async disown(scope: string[]): Promise<void> {
    const assignment = this.assignment!;
    await this.save({ ...assignment, held: assignment.held.filter((part) => !scope.includes(part)) });
    await (await this.openStore()).discard(scope);
  }

  async close(): Promise<void> {
    await this.site?.closeSources();
    await this.stopStandalone();
    await Promise.all([this.site?.close(), this.next?.close()]);
    await this.outbox.stop();
    this.site = this.next = undefined;
  }

  private get freshIds(): string[] {
    const { freshIds, job } = this.assignment ?? {};
    return freshIds ?? (job?.freshId ? [job.freshId] : []);
  }

  /** Each `--fresh` is honoured once, however coordinators with other ids, or with none, take turns. */
  private isFreshStart({ freshId }: Job): boolean {
    return !!freshId && !!this.assignment && !this.freshIds.includes(freshId);
  }

  private heldUnder(topology: Topology): string[] {
    return [...new Set(this.assignment?.held.map((part) => currentIdOf(topology, part)))];
  }

  private givesUpLog(topology: Topology, { logs }: Assignment): boolean {
    return this.assignment!.duties.logs.some(
      (old) => !logs.some(({ id, kind }) => kind === old.kind && id === currentIdOf(topology, old.id)),
    );
  }

  private async review(topology: Topology): Promise<StateReview> {
    const held = this.assignment?.held ?? [];
    if (held.length === 0) return { renames: [], leftovers: [] };
    return reviewState(topology, await this.openStore(), (unit) => held.includes(unit));
  }

  private async finishPending(): Promise<void> {
    const { pending, ...assignment } = this.assignment ?? {};
    if (!pending) return;
    if (this.record) {
      const { topology } = this.site ?? this.next!;
      await (await this.openStore()).revise(pending.states, (unit) => currentIdOf(topology, unit));
    }
    for (const log of pending.logs) this.shelf.remove(log);
    await this.save(assignment as StoredAssignment);
  }

  private readonly warn = (message: string): void =>
    this.premises.uplink.notice({ kind: 'warning', message });

  private async stopStandalone(drainMs = 0): Promise<void> {
    await this.standalone?.stop(drainMs);
    this.standalone = undefined;
  }

  private async save(assignment: StoredAssignment): Promise<void> {
    await this.record?.write(assignment);
    this.assignment = assignment;
  }

  private openBlobs(): BlobStore {
    return this.premises.platform.openBlobs(join(this.premises.folder, 'state'));
  }

  private openStore(): Promise<CheckpointStore> {
    const owner = this.premises.endpoint.self.incarnation;
    return this.openings.run(
      async () => (this.store ??= await CheckpointStore.takeOver(this.openBlobs(), owner, this.warn)),
    );
  }
}
