import { isDeepStrictEqual } from 'node:util';
import { hasLog, stepOf, type Unit } from '../../api/execution-graph.js';
import type { MetadataFile } from '../../stores/checkpoints/metadata-file.js';
import type { Graph } from '../../api/graph.js';
import { renameKeys } from '../../api/renames.js';
import type { Member } from '../membership/member.js';

/** Stored in place of a local node's id. Local nodes share one folder, so any of them can open another's log. */
const LOCAL = '';

/** Which node owns each log. A source or buffer stays with its log for as long as that node may run it. */
export class LogAssignments {
  private readonly owners = new Map<string, Member>();
  private stored = new Map<string, string>();

  constructor(
    private readonly topology: Graph,
    private readonly members: ReadonlyMap<string, Member>,
    private readonly file: Pick<MetadataFile<Map<string, string>>, 'read' | 'write'>,
    private readonly warn: (message: string) => void,
    /** Steps that may start a new log instead of waiting for the node that has their old one. */
    private readonly discard: readonly string[] = [],
  ) {}

  /** Returns whether the topology has run before. */
  async load(): Promise<boolean> {
    const stored = await this.file.read();
    this.stored = stored ?? this.stored;
    return !!stored;
  }

  of(unit: Unit): Member | undefined {
    return unit.copyOn ? this.members.get(unit.copyOn) : this.owners.get(unit.id);
  }

  /** Which node would own each log if `assign` were called now. */
  preview(units: readonly Unit[]): Map<string, Member> {
    const owners = new Map(this.owners);
    const stored = renameKeys(this.topology, this.stored);
    for (const unit of units) {
      if (!hasLog(unit) || unit.copyOn || owners.has(unit.id)) continue;
      const owner = this.choose(unit, units, stored.get(unit.id), owners);
      if (owner) owners.set(unit.id, owner);
    }
    return owners;
  }

  /** Assigns each log that has no owner, and stores the choice before anything is written to that log. */
  async assign(units: readonly Unit[]): Promise<void> {
    const stored = renameKeys(this.topology, this.stored);
    for (const [id, owner] of this.preview(units)) {
      const [before, now] = [stored.get(id), owner.spec.remote ? owner.id : LOCAL];
      // A node that is present needs no warning: `StateMigration` has already checked its log for unread records.
      if (before && before !== now && !this.owners.has(id) && !this.members.get(before)?.isPresent)
        this.warn(
          `"${id}" goes on with a log on node ${owner.id}; what was not yet read stays on node ${before}`,
        );
      this.owners.set(id, owner);
      stored.set(id, now);
    }
    if (isDeepStrictEqual(stored, this.stored) && stored.size > 0) return;
    await this.file.write(stored);
    this.stored = stored;
  }

  private choose(
    unit: Unit,
    units: readonly Unit[],
    storedId: string | undefined,
    owners: Map<string, Member>,
  ): Member | undefined {
    const { on } = stepOf(this.topology, unit);
    const isEligible = (member: Member): boolean => member.listed && (!on || member.tags.includes(on));
    const before = storedId ? this.members.get(storedId) : undefined;
    const candidates = [...this.members.values()].filter(isEligible);
    // Until a node has said hello, it may have any tag.
    const isAwaited = !before?.hello && !(this.discard.includes(unit.step) && candidates.length > 0);
    if (before?.listed && before.spec.remote && (isAwaited || isEligible(before))) return before;

    const local = candidates.filter(({ spec }) => !spec.remote);
    const choices = storedId === LOCAL && local.length > 0 ? local : candidates;
    const near = this.nearestUpstream(unit, units, choices, owners);
    return near ?? local[0] ?? choices.find(({ isPresent }) => isPresent);
  }

  /** A buffer belongs on the node that writes to it, so that an outage cannot separate the two. */
  private nearestUpstream(
    unit: Unit,
    units: readonly Unit[],
    choices: Member[],
    owners: Map<string, Member>,
  ): Member | undefined {
    for (let at = unit; at.inputs[0];) {
      const { from } = at.inputs[0];
      at = units.find(({ id }) => id === from)!;
      if (at.copyOn) return undefined;
      const [owner, { on }] = [owners.get(at.id), stepOf(this.topology, at)];
      if (owner || on)
        return choices.find((member) => (owner ? member === owner : member.tags.includes(on!)));
    }
    return undefined;
  }
}
