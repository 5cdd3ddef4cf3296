import { isDeepStrictEqual } from 'node:util';
import { hasLog, stepOf, type Unit } from '../api/execution-graph.js';
import type { MetadataFile } from '../stores/checkpoints/metadata-file.js';
import type { Topology } from '../api/graph.js';
import { renameKeys } from '../api/renames.js';
import type { Member } from './member.js';

/** Local nodes share one folder, so any of them can open what another wrote in an earlier run. */
const LOCAL = '';

/** Which node has each log. A source or buffer stays with its log, for as long as that node may run it. */
export class LogAssignments {
  private readonly homes = new Map<string, Member>();
  private stored = new Map<string, string>();

  constructor(
    private readonly topology: Topology,
    private readonly members: ReadonlyMap<string, Member>,
    private readonly note: Pick<MetadataFile<Map<string, string>>, 'read' | 'write'>,
    private readonly warn: (message: string) => void,
    /** The steps that do not wait for a node that they seem to have left. */
    private readonly discard: readonly string[] = [],
  ) {}

  /** Says whether the topology has run before. */
  async load(): Promise<boolean> {
    const stored = await this.note.read();
    this.stored = stored ?? this.stored;
    return !!stored;
  }

  of(unit: Unit): Member | undefined {
    return unit.copyOn ? this.members.get(unit.copyOn) : this.homes.get(unit.id);
  }

  /** Where each log would be if homes were settled now. */
  foresee(units: readonly Unit[]): Map<string, Member> {
    const homes = new Map(this.homes);
    const stored = renameKeys(this.topology, this.stored);
    for (const unit of units) {
      if (!hasLog(unit) || unit.copyOn || homes.has(unit.id)) continue;
      const home = this.choose(unit, units, stored.get(unit.id), homes);
      if (home) homes.set(unit.id, home);
    }
    return homes;
  }

  /** Finds a home for each log that has none, and stores the choice before anything is written there. */
  async settle(units: readonly Unit[]): Promise<void> {
    const stored = renameKeys(this.topology, this.stored);
    for (const [id, home] of this.foresee(units)) {
      const [before, now] = [stored.get(id), home.spec.remote ? home.id : LOCAL];
      // The log on a machine that is here has been looked at, and one with unread records refused.
      if (before && before !== now && !this.homes.has(id) && !this.members.get(before)?.isPresent)
        this.warn(
          `"${id}" goes on with a log on node ${home.id}; what was not yet read stays on node ${before}`,
        );
      this.homes.set(id, home);
      stored.set(id, now);
    }
    if (isDeepStrictEqual(stored, this.stored) && stored.size > 0) return;
    await this.note.write(stored);
    this.stored = stored;
  }

  private choose(
    unit: Unit,
    units: readonly Unit[],
    storedId: string | undefined,
    homes: Map<string, Member>,
  ): Member | undefined {
    const { on } = stepOf(this.topology, unit);
    const suits = (member: Member): boolean => member.listed && (!on || member.tags.includes(on));
    const before = storedId ? this.members.get(storedId) : undefined;
    const candidates = [...this.members.values()].filter(suits);
    // Until a node has said hello, it may have any tag.
    const isAwaited = !before?.hello && !(this.discard.includes(unit.step) && candidates.length > 0);
    if (before?.listed && before.spec.remote && (isAwaited || suits(before))) return before;

    const local = candidates.filter(({ spec }) => !spec.remote);
    const choices = storedId === LOCAL && local.length > 0 ? local : candidates;
    const near = this.nearestUpstream(unit, units, choices, homes);
    return near ?? local[0] ?? choices.find(({ isPresent }) => isPresent);
  }

  /** A buffer belongs beside what fills it, where an outage cannot come between them. */
  private nearestUpstream(
    unit: Unit,
    units: readonly Unit[],
    choices: Member[],
    homes: Map<string, Member>,
  ): Member | undefined {
    for (let at = unit; at.inputs[0];) {
      const { from } = at.inputs[0];
      at = units.find(({ id }) => id === from)!;
      if (at.copyOn) return undefined;
      const [home, { on }] = [homes.get(at.id), stepOf(this.topology, at)];
      if (home || on) return choices.find((member) => (home ? member === home : member.tags.includes(on!)));
    }
    return undefined;
  }
}
