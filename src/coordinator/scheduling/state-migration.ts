// Carries state and logs over from the previous version of a topology.
//
// - A new version runs only if it leaves no state and no unread record behind, or if the user allows that.
// - Every machine that is present is inspected before anything on any of them changes.
// - A region does not start until the nodes that hold parts of its state have handed them over.
import { isDeepStrictEqual } from 'node:util';
import type { LogName, StoredLog } from '../../protocol/membership.js';
import { stateIdOf } from '../../checkpoint/state-assignment.js';
import {
  changesFor,
  hasOwnState,
  leftoverOf,
  reviewState,
  type StateReview,
} from '../../checkpoint/leftovers.js';
import { MetadataFile } from '../../stores/checkpoints/metadata-file.js';
import { hasLog, readerOf, type Region, stepNameOf } from '../../api/execution-graph.js';
import { currentIdOf, currentStepOf, renameKeys, stepNameOfUnitOrReader } from '../../api/renames.js';
import { type JobAssignment, unitsOn } from './job-assignment.js';
import type { LogAssignments } from './log-assignments.js';
import type { Member } from '../membership/member.js';
import type { WorkerSession } from '../membership/worker-session.js';
import type { CheckpointOwnership } from './checkpoint-ownership.js';
import type { SchedulerContext } from './job-scheduler.js';
import { enforcePolicy, type LocatedLeftover } from './leftover-policy.js';
import type { Offsets } from './rewind.js';
import type { SavepointManager } from './savepoint-manager.js';

/** What the new version would leave behind on one node. */
interface Inspection {
  session: WorkerSession;
  leftovers: LocatedLeftover[];
  /** The logs that no step will use, whether or not they have unread records. */
  abandoned: LogName[];
}

/** The unit that a log belongs to. The restore of a savepoint gives a renamed log back to the unit that read it then. */
function readerIdOf({ id, logId }: StoredLog, logs: StoredLog[], read: Offsets['read']): string {
  if (read.get(id)?.logId === logId) return id;
  const isItsReader = (unit: string): boolean =>
    read.get(unit)!.logId === logId && !logs.some((log) => log.id === unit);
  return [...read.keys()].find(isItsReader) ?? id;
}

export class StateMigration {
  /** Local nodes share one folder. It is inspected once, while none of them has a log open. */
  private hasInspectedLocal = false;
  private readonly warnings = new Set<string>();

  constructor(
    private readonly context: SchedulerContext,
    private readonly logs: LogAssignments,
    private readonly ownership: CheckpointOwnership,
    private readonly savepoints: SavepointManager,
  ) {}

  /** Migrates the store and admits the nodes that are present, or throws `UpgradeRefused` with nothing changed. */
  async begin(): Promise<void> {
    const { topology, store, members, policy, warn } = this.context;
    await this.savepoints.undo();
    const present = [...members.values()].filter(({ isPresent }) => isPresent);
    const restoration = await this.savepoints.prepare();
    const inspections = (
      await Promise.all(present.map((member) => this.inspect(member, restoration)))
    ).filter((each) => !!each);
    // A restore replaces all of today's state with what this very version left.
    const review = await reviewState(topology, store, () => !restoration);
    const { renames, collisions } = await this.findCollisions(review.renames);
    const inStore = [...review.leftovers, ...collisions];
    // A node that is present reports the parts that it holds. The store's copies of those are older.
    const isReportedByNode = (unit: string): boolean =>
      !!members.get(this.ownership.holderOf(unit) ?? '')?.session?.heldParts?.includes(unit);
    const leftovers = [
      ...inStore.filter(({ unit }) => !isReportedByNode(unit)),
      ...inspections.flatMap((inspection) => inspection.leftovers),
    ];
    enforcePolicy(topology, policy, leftovers, warn);
    for (const name of policy.discard) {
      if (!leftovers.some(({ unit }) => stepNameOf(unit) === name))
        warn(`--discard ${name}: nothing of such a step is left behind on the nodes that are here`);
    }

    await this.savepoints.apply(restoration);
    const sessions = inspections.map(({ session }) => session);
    await this.ownership.register(sessions, topology);
    const changes = changesFor({ renames, leftovers: inStore }, policy.discard);
    await store.migrateState(changes, (unit) => currentIdOf(topology, unit));
    for (const inspection of inspections) this.markAdmitted(inspection);
    await this.recordKeys({ warnOfChanges: !restoration });
  }

  /** Admits a node that joins later. If this throws `UpgradeRefused`, the node keeps the version that it has. */
  async admit(member: Member): Promise<void> {
    const { topology, policy, warn } = this.context;
    const inspection = await this.inspect(member);
    if (!inspection) return;
    enforcePolicy(topology, policy, inspection.leftovers, warn);
    await this.ownership.register([inspection.session], topology);
    this.markAdmitted(inspection);
  }

  /** The regions that wait for no other node's state, if `driver` (by default the coordinator) is to drive them. */
  unblocked(regions: readonly Region[], driver?: Member): Region[] {
    return regions.filter((region) => this.partsAwaitedBy(region, driver).length === 0);
  }

  /** For awaited state on an absent node: discards it if the user has said to, and otherwise warns of the wait. */
  async reviewBlocked({ coordinated, standalone }: JobAssignment): Promise<void> {
    const { members, policy } = this.context;
    const awaited = [
      ...coordinated.flatMap((region) => this.partsAwaitedBy(region)),
      ...[...standalone].flatMap(([region, driver]) => this.partsAwaitedBy(region, driver)),
    ];
    for (const part of awaited) {
      const [node, step] = [this.ownership.holderOf(part), stepNameOfUnitOrReader(part)];
      // A node's own copy of an `onEach` step runs nowhere else, so discarding its state would gain nothing.
      if (!node || members.get(node)?.session || part.endsWith(`@${node}`)) continue;
      if (policy.discard.includes(step)) {
        await this.ownership.forfeit([part]);
        this.warnOnce(`"${step}" goes on without its state on node ${node}, which is discarded`);
      } else {
        this.warnOnce(
          `"${step}" waits for node ${node}, which has its state; to go on without that, run with --discard ${step}`,
        );
      }
    }
  }

  /** A step with neither state nor a log has nothing to wait for. */
  private partsAwaitedBy({ heads, body }: Region, driver?: Member): string[] {
    return [
      ...heads.map(({ id }) => readerOf(id)),
      ...body.filter((unit) => hasLog(unit) || stateIdOf(this.context.topology, unit)).map(({ id }) => id),
    ].filter((part) => ![undefined, driver?.id].includes(this.ownership.holderOf(part)));
  }

  private warnOnce(message: string): void {
    if (!this.warnings.has(message)) this.context.warn(message);
    this.warnings.add(message);
  }

  /** A renamed step cannot take over the old name's state if it has state of its own in another store. */
  private async findCollisions(wanted: StateReview['renames'], node?: string) {
    const renames: StateReview['renames'] = [];
    const collisions: StateReview['leftovers'] = [];
    for (const { state, to } of wanted) {
      if (await this.ownership.collides(state.unit, to, node))
        collisions.push(leftoverOf(state, hasOwnState(to)));
      else renames.push({ state, to });
    }
    return { renames, collisions };
  }

  private markAdmitted({ session, abandoned }: Inspection): void {
    const { discard } = this.context.policy;
    const logs = abandoned.filter(({ id }) => discard.includes(stepNameOf(id)));
    session.discard = { steps: [...discard], logs };
    session.isAdmitted = true;
  }

  /** Returns `undefined` if the node is lost meanwhile. */
  private async inspect(
    member: Member,
    { read, written }: Offsets = this.context.store.manifest,
  ): Promise<Inspection | undefined> {
    const [session, { remote }] = [member.session!, member.spec];
    const installed = session.installed!;
    const logs = !remote && this.hasInspectedLocal ? [] : installed.logs;
    this.hasInspectedLocal ||= !remote;
    const { collisions } = await this.findCollisions(installed.renames, member.id);
    // The node would treat colliding state as a stale copy, so a warning is not enough to keep it.
    const leftovers: LocatedLeftover[] = [
      ...installed.leftovers,
      ...collisions.map((collision) => ({ ...collision, cannotStay: true })),
    ];
    const abandoned: LogName[] = [];
    const renamed = logs.map((log) => ({ kind: log.kind, id: readerIdOf(log, logs, read) }));
    try {
      for (const [i, { kind, id }] of logs.entries()) {
        const cause = this.whyAbandoned(renamed[i]!, renamed, member);
        if (!cause) continue;
        const log = { kind, id };
        const ids = [log.id, currentIdOf(this.context.topology, log.id)];
        const unread = await session.connection.call('countUnread', {
          log,
          read: ids.flatMap((id) => read.get(id) ?? []),
          written: ids.flatMap((id) => written.get(id) ?? []),
        });
        const what = `${unread} unread ${unread === 1 ? 'record' : 'records'} in its ${log.kind}'s log`;
        if (unread > 0) leftovers.push({ unit: log.id, what, cause, isLog: true });
        abandoned.push(log);
      }
    } catch (error) {
      this.hasInspectedLocal &&= remote;
      if (session.lost) return undefined;
      throw error;
    }
    const node = remote ? member.id : undefined;
    return { session, leftovers: leftovers.map((leftover) => ({ ...leftover, node })), abandoned };
  }

  /** Why no step will use a log on this member's machine, or `undefined` if a step will. */
  private whyAbandoned({ kind, id }: LogName, logs: LogName[], member: Member): string | undefined {
    const { topology, members } = this.context;
    const step = currentStepOf(topology, stepNameOf(id));
    if (!step) return 'no step has that name now';
    if (step.kind !== kind) return `"${step.name}" is not a ${kind}`;
    const wasCopy = id !== stepNameOf(id);
    if (wasCopy !== !!step.onEach) return `"${step.name}" ${wasCopy ? 'no longer' : 'now'} has onEach`;
    const currentId = currentIdOf(topology, id);
    // The step takes the log of the first of its names that has a log.
    const names = [step.name, ...(step.was ?? [])];
    const rankOf = (unit: string): number => names.indexOf(stepNameOf(unit));
    const candidates = logs.filter((log) => log.kind === kind && currentIdOf(topology, log.id) === currentId);
    if (candidates.some((log) => rankOf(log.id) < rankOf(id))) return `"${step.name}" has a log of its own`;

    const owner = wasCopy
      ? members.get(id.slice(id.indexOf('@') + 1))
      : this.logs.preview(unitsOn(topology, [...members.values()])).get(currentId);
    const isHere = owner === member || (!!owner && !owner.spec.remote && !member.spec.remote);
    if (wasCopy)
      return isHere && owner.tags.includes(step.onEach!) ? undefined : `"${step.name}" no longer runs there`;
    return isHere ? undefined : `"${step.name}" now runs on another machine`;
  }

  private async recordKeys({ warnOfChanges }: { warnOfChanges: boolean }): Promise<void> {
    const { topology, store, members, warn } = this.context;
    const file = new MetadataFile<Map<string, string>>(store.blobs, 'keys', warn);
    const [stored, now] = [
      (await file.read()) ?? new Map<string, string>(),
      new Map(topology.keyFingerprints),
    ];
    const before = renameKeys(topology, stored);
    const onNodes = unitsOn(topology, [...members.values()]).filter(({ id }) => this.ownership.holderOf(id));
    const withState = new Set([
      ...[...store.manifest.states.values()].map(({ unit }) => stepNameOf(unit)),
      ...onNodes.map(({ step }) => step),
    ]);
    for (const [step, fingerprint] of now) {
      if (warnOfChanges && withState.has(step) && (before.get(step) ?? fingerprint) !== fingerprint) {
        warn(
          `the keyBy before "${step}" seems to have changed: its state stays under the old keys, and a new key starts with none`,
        );
      }
    }
    if (!isDeepStrictEqual(now, stored)) await file.write(now);
  }
}
