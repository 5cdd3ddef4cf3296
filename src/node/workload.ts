import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { encode } from '../platform/codec.js';
import type { Duties, FormerLogs, Installed, Job } from '../protocol/membership.js';
import { unwrapKey } from '../protocol/secrets.js';
import type { Note } from '../storage/checkpoints/notes.js';
import { type Checkpoint, CheckpointStore } from '../storage/checkpoints/store.js';
import { scopeOf } from '../topology/layout.js';
import { Installation, type Premises } from './installation.js';
import { Standalone } from './standalone.js';

/** What a remote node stores of a topology, so that it can go on after a reboot with no coordinator. */
export interface Assignment {
  job: Job;
  duties: Duties;
  /** The parts whose latest checkpoints are here, and not with the coordinator. */
  held: string[];
  /** The fresh starts that this node has made or come after. Without it, that of `job` alone. */
  freshIds?: string[];
}

const isSameJob = (a: Job, b: Job): boolean => encode(a).equals(encode(b));

/** What a node does for one topology whether or not a coordinator is there. Call one method at a time. */
export class Workload {
  site: Installation | undefined;
  standalone: Standalone | undefined;
  /** Loaded, and waiting to take the place of `site`. */
  private next: Installation | undefined;
  private assignment: Assignment | undefined;
  private store: CheckpointStore | undefined;

  constructor(
    private readonly premises: Premises,
    private readonly clusterKey: Uint8Array,
    /** Absent on a node that ends with its coordinator. */
    private readonly record: Note<Assignment> | undefined,
  ) {}

  get newest(): Installation | undefined {
    return this.next ?? this.site;
  }

  async resume(): Promise<void> {
    const stored = (this.assignment = await this.record?.read());
    if (!stored || stored.job.simulated) return;
    await this.install(stored.job);
    await this.assign(stored.duties);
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
      );
    }
    return { held: this.isFreshStart(job) ? [] : (this.assignment?.held ?? []) };
  }

  async assign(duties: Duties, inheritance?: Checkpoint, formerLogs?: FormerLogs): Promise<void> {
    const site = this.newest!;
    if (this.next || !isDeepStrictEqual(duties.standalone, this.assignment?.duties.standalone)) {
      await this.stopStandalone();
    }
    if (this.next) await this.site?.close();
    [this.site, this.next] = [site, undefined];
    const freshIds = [...new Set([...this.freshIds, site.job.freshId ?? []].flat())];
    if (this.isFreshStart(site.job)) {
      this.premises.platform.remove(this.premises.folder);
      this.assignment = this.store = undefined;
    }

    const held = new Set(this.assignment?.held);
    const heldBefore = held.size;
    for (const part of duties.standalone.flatMap(scopeOf)) held.add(part);
    if (inheritance && held.size > heldBefore) await (await this.openStore()).adopt(inheritance);
    await this.save({ job: site.job, duties, held: [...held], freshIds });

    await site.keepLogs(duties.logs, formerLogs);
    if (duties.standalone.length === 0) return;
    this.standalone ??= new Standalone(site, await this.openStore(), duties.standalone, this.premises.uplink);
  }

  async handOver(scope: string[]): Promise<Checkpoint> {
    return (await this.openStore()).load(scope);
  }

  disown(scope: string[]): Promise<void> {
    const assignment = this.assignment!;
    return this.save({ ...assignment, held: assignment.held.filter((part) => !scope.includes(part)) });
  }

  async close(): Promise<void> {
    await this.site?.closeSources();
    await this.stopStandalone();
    await Promise.all([this.site?.close(), this.next?.close()]);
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

  private async stopStandalone(): Promise<void> {
    await this.standalone?.stop();
    this.standalone = undefined;
  }

  private async save(assignment: Assignment): Promise<void> {
    await this.record?.write(assignment);
    this.assignment = assignment;
  }

  private async openStore(): Promise<CheckpointStore> {
    const { platform, folder, endpoint, uplink } = this.premises;
    const warn = (message: string): void => uplink.notice({ kind: 'warning', message });
    const blobs = platform.openBlobs(join(folder, 'state'));
    return (this.store ??= await CheckpointStore.takeOver(blobs, endpoint.self.incarnation, warn));
  }
}
