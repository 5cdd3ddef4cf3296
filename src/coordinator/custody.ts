// A standalone region's checkpoints are on its node, and all others are with the coordinator. When a changed
// topology moves a step across that line, its state follows. The giver forgets it only once the taker has it.
import { Serial } from '../platform/async.js';
import type { Duties } from '../protocol/membership.js';
import { Note } from '../storage/checkpoints/notes.js';
import type { CheckpointStore } from '../storage/checkpoints/store.js';
import { scopeOf } from '../topology/layout.js';
import type { Session } from './session.js';

export class Custody {
  private readonly turns = new Serial();

  private constructor(
    private readonly store: CheckpointStore,
    private readonly note: Note<Set<string>>,
    /** The parts that a coordinator has driven since a node was last given them. A node's copy of one is stale. */
    private driven: Set<string>,
  ) {}

  static async load(store: CheckpointStore, warn?: (message: string) => void): Promise<Custody> {
    const note = new Note<Set<string>>(store.blobs, 'driven', warn);
    return new Custody(store, note, (await note.read()) ?? new Set());
  }

  /** Call it before the coordinator drives these parts. */
  take(parts: readonly string[]): Promise<void> {
    return this.mark(parts, true);
  }

  async assign(session: Session, duties: Duties): Promise<{ leftBehind: string[] }> {
    const { connection } = session;
    const [held, wanted] = [session.held!, duties.standalone.flatMap(scopeOf)];
    await this.mark(wanted, false);
    const inheritance = await this.store.load(wanted.filter((part) => !held.includes(part)));
    const formerLogs = new Map(duties.logs.map(({ id }) => [id, this.logIdsOf(id)]));
    await connection.call('assign', { duties, inheritance, formerLogs });

    const surplus = held.filter((part) => !wanted.includes(part));
    const reclaimed = surplus.filter((part) => !this.driven.has(part));
    if (reclaimed.length > 0) await this.store.adopt(await connection.call('handOver', reclaimed));
    if (surplus.length > 0) await connection.call('disown', surplus);
    [session.held, session.duties] = [wanted, duties];
    return { leftBehind: surplus.filter((part) => !reclaimed.includes(part)) };
  }

  private logIdsOf(unit: string): string[] {
    const mark = this.store.manifest.read.get(unit);
    return mark ? [mark, ...(mark.earlier ?? [])].map(({ logId }) => logId) : [];
  }

  private mark(parts: readonly string[], isDriven: boolean): Promise<void> {
    return this.turns.run(async () => {
      if (parts.every((part) => this.driven.has(part) === isDriven)) return;
      const driven = new Set(this.driven);
      for (const part of parts) {
        if (isDriven) driven.add(part);
        else driven.delete(part);
      }
      await this.note.write(driven);
      this.driven = driven;
    });
  }
}
