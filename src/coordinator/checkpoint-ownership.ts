// A standalone region's checkpoints are on its node, and all others are with the coordinator. When a changed
// topology moves a step from one to another, its state follows, by way of the coordinator's store. The giver forgets
// it only once the taker has it, and the taker waits for a giver that is away.
import { isDeepStrictEqual } from 'node:util';
import { Serial } from '../platform/async.js';
import type { Assignment } from '../protocol/membership.js';
import { holdsKeys } from '../checkpoint/leftovers.js';
import { MetadataFile } from '../stores/checkpoints/metadata-file.js';
import type { CheckpointStore } from '../stores/checkpoints/store.js';
import type { Topology } from '../api/graph.js';
import { scopeOf } from '../api/execution-graph.js';
import { currentIdOf } from '../api/renames.js';
import type { WorkerSession } from './worker-session.js';

/** No node has this id. */
const COORDINATOR = '';

/** By part: who has its latest checkpoint. Any other copy is stale. */
type Holders = Map<string, string>;

export class CheckpointOwnership {
  private readonly turns = new Serial();
  /** A write seemed to fail, and may have worked. */
  private isInDoubt = false;

  private constructor(
    private readonly store: CheckpointStore,
    private readonly note: MetadataFile<Holders>,
    private holders: Holders,
  ) {}

  static async load(store: CheckpointStore, warn?: (message: string) => void): Promise<CheckpointOwnership> {
    const note = new MetadataFile<Holders>(store.blobs, 'holders', warn);
    // The first release noted only the coordinator's own parts. Each node names its own when it joins.
    const migrate = async (): Promise<Holders> => {
      const driven = await new MetadataFile<Set<string>>(store.blobs, 'driven', warn).read();
      return new Map([...(driven ?? [])].map((part) => [part, COORDINATOR]));
    };
    return new CheckpointOwnership(store, note, (await note.read()) ?? (await migrate()));
  }

  /** The node that has a part's latest checkpoint, if a node has. */
  holderOf(part: string): string | undefined {
    return this.holders.get(part) || undefined;
  }

  /** Whether `to` has state in another place than `from` has, which a rename would write over. */
  async collides(from: string, to: string, node = COORDINATOR): Promise<boolean> {
    const [here, there] = [this.holders.get(from) ?? node, this.holders.get(to) ?? COORDINATOR];
    if (here === there || (here === COORDINATOR && !this.holders.has(from))) return false;
    return there !== COORDINATOR || holdsKeys(this.store, { unit: to });
  }

  /** Believes nodes that say they have parts which nobody else is known to have, and follows renamed steps. */
  async meet(sessions: readonly WorkerSession[], topology: Topology): Promise<void> {
    const claims = sessions.flatMap(({ node, installed }) =>
      installed!.held.map((part) => [part, node] as const),
    );
    await this.update((holders) => new Map([...claims, ...holders]));
    const renames: [from: string, to: string][] = [];
    for (const part of this.holders.keys()) {
      const id = currentIdOf(topology, part);
      if (id !== part && !(await this.collides(part, id))) renames.push([part, id]);
    }
    await this.update((before) => {
      const holders = new Map(before);
      for (const [from, to] of renames) {
        if (holders.delete(from)) holders.set(to, before.get(from)!);
      }
      return holders;
    });
    for (const session of sessions)
      session.held = [...new Set(session.installed!.held.map((part) => currentIdOf(topology, part)))];
  }

  /** Call it before the coordinator drives these parts. */
  take(parts: readonly string[]): Promise<void> {
    return this.mark(parts, COORDINATOR);
  }

  /** Gives up on the node that has these parts, so that they start with no state. */
  async forfeit(parts: readonly string[]): Promise<void> {
    await this.store.discard(parts);
    await this.take(parts);
  }

  async assign(session: WorkerSession, duties: Assignment): Promise<void> {
    const { connection, node, discard } = session;
    const wanted = duties.standalone.flatMap(scopeOf);
    const held = session.held!.filter((part) => (this.holders.get(part) ?? node) === node);
    const stale = session.held!.filter((part) => !held.includes(part));
    await this.mark(wanted, node);
    const inheritance = await this.store.load(wanted.filter((part) => !held.includes(part)));
    const formerLogs = new Map(duties.logs.map(({ id }) => [id, this.logIdsOf(id)]));
    await connection.call('assign', { duties, inheritance, formerLogs, stale, discard });

    const surplus = held.filter((part) => !wanted.includes(part));
    if (surplus.length > 0)
      await this.store.adopt(await connection.call('handOver', surplus), session.tables);
    await this.take(
      [...this.holders].flatMap(([part, at]) => (at === node && !wanted.includes(part) ? part : [])),
    );
    if (surplus.length > 0) await connection.call('disown', surplus);
    [session.held, session.duties, session.discard] = [wanted, duties, undefined];
  }

  private logIdsOf(unit: string): string[] {
    const mark = this.store.manifest.read.get(unit);
    return mark ? [mark, ...(mark.earlier ?? [])].map(({ logId }) => logId) : [];
  }

  private mark(parts: readonly string[], holder: string): Promise<void> {
    return this.update((holders) => new Map([...holders, ...parts.map((part) => [part, holder] as const)]));
  }

  private update(change: (holders: Holders) => Holders): Promise<void> {
    return this.turns.run(async () => {
      const holders = change(this.holders);
      if (!this.isInDoubt && isDeepStrictEqual(holders, this.holders)) return;
      this.isInDoubt = true;
      await this.note.write(holders);
      [this.holders, this.isInDoubt] = [holders, false];
    });
  }
}
