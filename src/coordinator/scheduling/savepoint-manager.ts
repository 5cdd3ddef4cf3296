// Takes, restores and expires savepoints. A version takes or restores one as it starts, before any region runs.
// Both can be repeated, so a caller that was killed halfway gives the same request again.
import { isDeepStrictEqual } from 'node:util';
import type { Cancel } from '../../platform/clock.js';
import { messageOf } from '../../platform/errors.js';
import { overlaps } from '../../formats/topics.js';
import { CorruptFile } from '../../stores/checkpoints/format.js';
import { MetadataFile } from '../../stores/checkpoints/metadata-file.js';
import type { LoggedSteps, Savepoint } from '../../stores/checkpoints/savepoints.js';
import type { Graph } from '../../api/graph.js';
import { currentStepOf } from '../../api/renames.js';
import type { CheckpointOwnership } from './checkpoint-ownership.js';
import type { SchedulerContext } from './job-scheduler.js';
import { UpgradeRefused } from './leftover-policy.js';
import { planRewind, type Rewind } from './rewind.js';

const KEPT = { count: 3, days: 7 };
const EXPIRY_CHECK_MS = 10_000;
/** Savepoints are dropped once the disk has less than this multiple of the headroom that logs leave free. */
const LEFT_FREE = 2;

/** The numbers are savepoints' ids, which must rise. */
export interface SavepointRequest {
  /** Keeps the state as the version before left it, unless this savepoint exists. */
  take?: number;
  /** Starts on this savepoint. The version is refused if the results would not be exact. */
  restore?: number;
  /** For going back from a version that failed: restores this savepoint if that is possible, and then drops it. */
  undo?: number;
  /** Is told why, if `undo` is not possible. */
  onNotUndone?: (why: string) => void;
}

export interface Restoration extends Rewind {
  savepoint: Savepoint;
}

export class SavepointManager {
  /** Describes the version that left the store's latest state. */
  private readonly lastSteps: MetadataFile<LoggedSteps>;
  private cancelExpiry: Cancel | undefined;
  private isStopped = false;

  constructor(
    private readonly context: SchedulerContext,
    private readonly ownership: CheckpointOwnership,
  ) {
    this.lastSteps = new MetadataFile(context.store.blobs, 'steps', context.warn);
  }

  /** Undoes what a failed version has done, if that is requested. This comes first, whatever version follows. */
  async undo(): Promise<void> {
    const { store, warn, savepoints: request } = this.context;
    const savepoint = store.savepoints.find(request?.undo);
    if (!savepoint) return;
    const restoration = this.plan(savepoint);
    const obstacle = await this.obstacleTo(restoration);
    if (obstacle) {
      const message = `the state stays as the failed version left it, since ${obstacle}`;
      warn(message);
      request?.onNotUndone?.(message);
    } else await this.restore(restoration);
    await store.keepSavepoints(store.savepoints.all.filter((other) => other !== savepoint));
  }

  /** Checks the restore that is requested, if any, and changes nothing. Throws `UpgradeRefused`. */
  async prepare(): Promise<Restoration | undefined> {
    const { store, savepoints: request } = this.context;
    if (request?.restore === undefined) return undefined;
    const savepoint = store.savepoints.find(request.restore);
    if (!savepoint) {
      throw refusal(
        `its savepoint is gone. Only the last ${KEPT.count} are kept, for ${KEPT.days} days, while the disk has room`,
      );
    }
    if (savepoint.isFresh) throw refusal('that deploy deleted it with --fresh');
    const restoration = this.plan(savepoint);
    const obstacle = await this.obstacleTo(restoration);
    if (obstacle) throw refusal(obstacle);
    return restoration;
  }

  /** Takes the savepoint that is requested, and then restores. Call this once the version is accepted. */
  async apply(restoration: Restoration | undefined): Promise<void> {
    const { topology, store, clock, fresh, savepoints: { take } = {} } = this.context;
    const [stored, now] = [await this.lastSteps.read(), loggedStepsOf(topology)];
    if (take !== undefined && !store.savepoints.find(take)) {
      const steps = stored ?? now;
      const obstacle = this.describeStandaloneState() ?? this.describeReplacedSource(steps, now, restoration);
      await store.takeSavepoint({ id: take, takenAt: clock.now(), steps, obstacle, isFresh: fresh });
    }
    if (restoration) await this.restore(restoration);
    else if (!isDeepStrictEqual(stored, now)) await this.lastSteps.write(now);
    await store.keepSavepoints(store.savepoints.all.slice(-KEPT.count));
    this.expireLater();
  }

  stop(): void {
    this.isStopped = true;
    this.cancelExpiry?.();
  }

  private plan(savepoint: Savepoint): Restoration {
    return { ...planRewind(savepoint, this.context.store.manifest), savepoint };
  }

  /** Why a restore would not give exact results, or `undefined` if it would. */
  private async obstacleTo(restoration: Restoration): Promise<string | undefined> {
    return (
      restoration.savepoint.obstacle ??
      this.describeStandaloneState() ??
      this.describeMissingInput(restoration) ??
      (await this.describeDamage(restoration.savepoint))
    );
  }

  private async restore({ savepoint, ...offsets }: Restoration): Promise<void> {
    const { store, notice } = this.context;
    await store.restoreSavepoint(savepoint, offsets);
    await this.lastSteps.write(savepoint.steps);
    const time = new Date(savepoint.takenAt).toISOString();
    notice({ kind: 'deploy', message: `restored the state of ${time}; the input since is processed again` });
  }

  private expireLater(): void {
    const { store, clock, warn } = this.context;
    if (this.isStopped || store.savepoints.all.length === 0) return;
    this.cancelExpiry = clock.after(EXPIRY_CHECK_MS, () => {
      const space = store.blobs.space?.();
      const isShort = !!space && space.free < LEFT_FREE * space.headroom;
      if (isShort) warn('the disk is nearly full, so the savepoints are dropped');
      const since = isShort ? Infinity : clock.now() - KEPT.days * 86_400_000;
      void store
        .keepSavepoints(store.savepoints.all.filter(({ takenAt }) => takenAt > since))
        .catch((error: unknown) => warn(`cannot drop a savepoint: ${messageOf(error)}`))
        .then(() => this.expireLater());
    });
  }

  private describeStandaloneState(): string | undefined {
    const [node] = this.ownership.holdingNodes;
    return node && `node ${node} keeps the state of a standalone region, which a savepoint does not cover`;
  }

  /** A new source takes over the input of a removed one on the same topics, and the version before never reads its log. */
  private describeReplacedSource(before: LoggedSteps, now: LoggedSteps, rewind?: Rewind): string | undefined {
    const nameNow = (name: string) =>
      currentStepOf(this.context.topology, rewind?.renamed.get(name) ?? name)?.name;
    const sourcesIn = (steps: LoggedSteps) => [...steps].filter(([, { kind }]) => kind === 'source');
    const kept = [...before.keys()].map(nameNow);
    for (const [removed, { topics: old }] of sourcesIn(before).filter(([name]) => !nameNow(name))) {
      for (const [added, { topics }] of sourcesIn(now).filter(([name]) => !kept.includes(name))) {
        if (!old || !topics || old.some((a) => topics.some((b) => overlaps(a, b))))
          return `the source "${added}" may have taken input in place of "${removed}"`;
      }
    }
    return undefined;
  }

  private describeMissingInput({ needed, moved }: Rewind): string | undefined {
    if (moved[0]) return `"${moved[0]}" has started another log since`;
    const members = [...this.context.members.values()];
    const logs = members.flatMap(({ session }) => session?.installed?.logs ?? []);
    const absent = members.flatMap(({ id, isAvailable }) => (isAvailable ? [] : id));
    for (const [unit, { logId, position }] of needed) {
      const log = logs.find((each) => each.logId === logId);
      if (!log)
        return `the log of "${unit}" is gone${absent.length > 0 ? `, or on a node that is absent (${absent.join(', ')})` : ''}`;
      if (log.firstKept > position)
        return `"${unit}" no longer keeps ${log.firstKept - position} of the records since (see its keepMs and maxBytes)`;
    }
    return undefined;
  }

  private async describeDamage({ manifest }: Savepoint): Promise<string | undefined> {
    try {
      await this.context.store.verify(manifest);
      return undefined;
    } catch (error) {
      if (error instanceof CorruptFile) return error.message;
      throw error;
    }
  }
}

function loggedStepsOf({ steps }: Graph): LoggedSteps {
  const logged: LoggedSteps = new Map();
  for (const step of steps) {
    if (step.kind === 'buffer') logged.set(step.name, { kind: 'buffer' });
    if (step.kind === 'source') logged.set(step.name, { kind: 'source', topics: step.source.topics });
  }
  return logged;
}

const refusal = (reason: string): Error =>
  new UpgradeRefused(`the earlier state cannot be restored, since ${reason}. Nothing has been changed`);
