// A topology follows the version before it only if that leaves no state and no unread record behind, or the user has
// said to discard them. Every machine is looked at before anything on it changes.
import { isDeepStrictEqual } from 'node:util';
import { FreshetError } from '../platform/errors.js';
import type { Leftover, LogName } from '../protocol/membership.js';
import {
  changesFor,
  hasOwnState,
  leftoverOf,
  reviewState,
  type StateReview,
} from '../checkpoint/leftovers.js';
import { MetadataFile } from '../stores/checkpoints/metadata-file.js';
import type { CheckpointStore } from '../stores/checkpoints/store.js';
import type { Topology } from '../api/graph.js';
import { keyPrintsOf } from '../api/key-prints.js';
import { stepNameOf } from '../api/execution-graph.js';
import { currentIdOf, heirOf, renameKeys } from '../api/renames.js';
import { unitsOn } from './allotment.js';
import type { CheckpointOwnership } from './checkpoint-ownership.js';
import type { LogAssignments } from './log-assignments.js';
import type { Member } from './member.js';
import { describeLeftover, type PlacedLeftover, refusalOf } from './refusal.js';
import type { WorkerSession } from './worker-session.js';

/** What the user has said about whatever a changed topology leaves behind. */
export interface LeftoverPolicy {
  /** The steps whose leftovers are deleted. */
  discard: readonly string[];
  /** Other leftovers are kept, with a warning, and the topology runs. */
  onlyWarn: boolean;
}

export class Stranded extends FreshetError {}

export interface SuccessionHost {
  readonly topology: Topology;
  readonly members: ReadonlyMap<string, Member>;
  readonly store: CheckpointStore;
  readonly homes: LogAssignments;
  readonly custody: CheckpointOwnership;
  readonly policy: LeftoverPolicy;
  readonly warn: (message: string) => void;
}

interface Survey {
  session: WorkerSession;
  leftovers: PlacedLeftover[];
  /** The logs that no step goes on with. */
  abandoned: LogName[];
}

export class Succession {
  /** Local nodes share one folder, which is looked at once, while none of them has a log open. */
  private hasSurveyedLocal = false;

  constructor(private readonly host: SuccessionHost) {}

  /** Throws `Stranded` with nothing changed, or else makes the store fit the topology and admits the nodes present. */
  async begin(): Promise<void> {
    const { topology, store, custody, members, policy, warn } = this.host;
    const present = [...members.values()].filter(({ isPresent }) => isPresent);
    const surveys = await Promise.all(present.map((member) => this.survey(member)));
    const review = await this.withoutCollisions(await reviewState(topology, store));
    // A node that is here speaks for the parts that it has. The copies in the store are older.
    const isSpokenFor = (unit: string): boolean =>
      !!members.get(custody.holderOf(unit) ?? '')?.session?.held?.includes(unit);
    const leftovers = [
      ...review.leftovers.filter(({ unit }) => !isSpokenFor(unit)),
      ...surveys.flatMap((survey) => survey?.leftovers ?? []),
    ];
    this.judge(leftovers);
    for (const name of policy.discard) {
      if (!leftovers.some(({ unit }) => stepNameOf(unit) === name))
        warn(`--discard ${name}: nothing of such a step is left behind on the nodes that are here`);
    }

    const sessions = surveys.flatMap((survey) => survey?.session ?? []);
    await custody.meet(sessions, topology);
    await store.revise(changesFor(review, policy.discard), (unit) => currentIdOf(topology, unit));
    for (const survey of surveys) if (survey) this.accept(survey);
    await this.compareKeys();
  }

  /** For a node that joins later. If it throws `Stranded`, the node goes on with the version that it has. */
  async admit(member: Member): Promise<void> {
    const survey = await this.survey(member);
    if (!survey) return;
    this.judge(survey.leftovers);
    await this.host.custody.meet([survey.session], this.host.topology);
    this.accept(survey);
  }

  /** A step cannot take over state if it has some of its own in another store. */
  private async withoutCollisions({ renames, leftovers }: StateReview, node?: string): Promise<StateReview> {
    const review: StateReview = { renames: [], leftovers: [...leftovers] };
    for (const { state, to } of renames) {
      if (await this.host.custody.collides(state.unit, to, node))
        review.leftovers.push(leftoverOf(state, hasOwnState(to)));
      else review.renames.push({ state, to });
    }
    return review;
  }

  private judge(leftovers: PlacedLeftover[]): void {
    const { topology, policy, warn } = this.host;
    const isDiscarded = ({ unit }: Leftover): boolean => policy.discard.includes(stepNameOf(unit));
    const refused = leftovers.filter((each) => !isDiscarded(each) && (!policy.onlyWarn || each.cannotStay));
    if (refused.length > 0) throw new Stranded(refusalOf(topology, refused));
    for (const leftover of leftovers) {
      const fate = isDiscarded(leftover)
        ? 'that is discarded'
        : 'that is kept, and used again if the step returns';
      warn(`${describeLeftover(leftover)}; ${fate}`);
    }
  }

  private accept({ session, abandoned }: Survey): void {
    const { policy } = this.host;
    const logs = abandoned.filter(({ id }) => policy.discard.includes(stepNameOf(id)));
    session.discard = { steps: [...policy.discard], logs };
    session.isAdmitted = true;
  }

  /** Gives nothing if the node is lost meanwhile. */
  private async survey(member: Member): Promise<Survey | undefined> {
    const [session, { remote }] = [member.session!, member.spec];
    const { logs } = session.installed!;
    const isSeen = !remote && this.hasSurveyedLocal;
    this.hasSurveyedLocal ||= !remote;
    const { leftovers } = await this.withoutCollisions(session.installed!, member.id);
    // The node would take such state for a stale copy, so it cannot be kept with a warning.
    const collisions = leftovers
      .slice(session.installed!.leftovers.length)
      .map((each) => ({ ...each, cannotStay: true }));
    const survey: Survey = {
      session,
      leftovers: [...session.installed!.leftovers, ...collisions],
      abandoned: [],
    };
    const { read, written } = this.host.store.manifest;
    try {
      for (const log of isSeen ? [] : logs) {
        const cause = this.whyAbandoned(log, logs, member);
        if (!cause) continue;
        const ids = [log.id, currentIdOf(this.host.topology, log.id)];
        const [readMarks, writtenMarks] = [read, written].map((marks) =>
          ids.flatMap((id) => marks.get(id) ?? []),
        );
        const order = { log, read: readMarks!, written: writtenMarks! };
        const unread = await session.connection.call('countUnread', order);
        const what = `${unread} unread ${unread === 1 ? 'record' : 'records'} in its ${log.kind}'s log`;
        if (unread > 0) survey.leftovers.push({ unit: log.id, what, cause, isLog: true });
        survey.abandoned.push(log);
      }
    } catch (error) {
      this.hasSurveyedLocal &&= remote;
      if (session.lost) return undefined;
      throw error;
    }
    if (remote) survey.leftovers = survey.leftovers.map((leftover) => ({ ...leftover, node: member.id }));
    return survey;
  }

  /** Why no step will go on with a log on this member's machine, unless one will. */
  private whyAbandoned({ kind, id }: LogName, logs: LogName[], member: Member): string | undefined {
    const { topology, members, homes } = this.host;
    const heir = heirOf(topology, stepNameOf(id));
    if (!heir) return 'no step has that name now';
    if (heir.kind !== kind) return `"${heir.name}" is not a ${kind}`;
    const wasCopy = id !== stepNameOf(id);
    if (wasCopy !== !!heir.onEach) return `"${heir.name}" ${wasCopy ? 'no longer' : 'now'} has onEach`;
    const now = currentIdOf(topology, id);
    // The step takes the log of the first of its names that has one.
    const names = [heir.name, ...(heir.was ?? [])];
    const rankOf = (unit: string): number => names.indexOf(stepNameOf(unit));
    const rivals = logs.filter((log) => log.kind === kind && currentIdOf(topology, log.id) === now);
    if (rivals.some((log) => rankOf(log.id) < rankOf(id))) return `"${heir.name}" has a log of its own`;

    const home = wasCopy
      ? members.get(id.slice(id.indexOf('@') + 1))
      : homes.foresee(unitsOn(topology, [...members.values()])).get(now);
    const isHere = home === member || (!!home && !home.spec.remote && !member.spec.remote);
    if (wasCopy)
      return isHere && home.tags.includes(heir.onEach!) ? undefined : `"${heir.name}" no longer runs there`;
    return isHere ? undefined : `"${heir.name}" now runs on another machine`;
  }

  private async compareKeys(): Promise<void> {
    const { topology, store, custody, members, warn } = this.host;
    const note = new MetadataFile<Map<string, string>>(store.blobs, 'keys', warn);
    const [stored, now] = [(await note.read()) ?? new Map<string, string>(), keyPrintsOf(topology)];
    const before = renameKeys(topology, stored);
    const lent = unitsOn(topology, [...members.values()]).filter(({ id }) => custody.holderOf(id));
    const withState = new Set([
      ...[...store.manifest.states.values()].map(({ unit }) => stepNameOf(unit)),
      ...lent.map(({ step }) => step),
    ]);
    for (const [step, print] of now) {
      if (withState.has(step) && (before.get(step) ?? print) !== print) {
        warn(
          `the keyBy before "${step}" seems to have changed: its state stays under the old keys, and a new key starts with none`,
        );
      }
    }
    if (!isDeepStrictEqual(now, stored)) await note.write(now);
  }
}
