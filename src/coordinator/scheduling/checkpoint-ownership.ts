// Who holds the latest checkpoint of each part: a unit's state, or a reader's offset (see `scopeOf`).
//
// - A standalone region's checkpoints are on its node. All others are in the coordinator's store.
// - Each part has one holder, which is recorded in the metadata file `holders`. Any other copy is stale.
// - A part moves between nodes by way of the coordinator's store. The old holder deletes its copy only after the
//   new holder has stored it, and the new holder waits for an old holder that is absent.
import { isDeepStrictEqual } from 'node:util';
import { Serial } from '../../platform/async.js';
import type { Assignment } from '../../protocol/membership.js';
import { holdsKeys } from '../../checkpoint/leftovers.js';
import { MetadataFile } from '../../stores/checkpoints/metadata-file.js';
import type { CheckpointStore } from '../../stores/checkpoints/store.js';
import type { Graph } from '../../api/graph.js';
import { scopeOf } from '../../api/execution-graph.js';
import { currentIdOf } from '../../api/renames.js';
import type { WorkerSession } from '../membership/worker-session.js';

/** No node has this id. */
const COORDINATOR = '';

/** By part: a node's id, or `COORDINATOR`. */
type Holders = Map<string, string>;

export class CheckpointOwnership {
  private readonly updates = new Serial();
  /** The last write failed, but may have taken effect. */
  private isInDoubt = false;

  private constructor(
    private readonly store: CheckpointStore,
    private readonly file: MetadataFile<Holders>,
    private holders: Holders,
  ) {}

  static async load(store: CheckpointStore, warn?: (message: string) => void): Promise<CheckpointOwnership> {
    const file = new MetadataFile<Holders>(store.blobs, 'holders', warn);
    // The first release stored only the coordinator's parts, as `driven`. Each node reports its own when it joins.
    const migrate = async (): Promise<Holders> => {
      const driven = await new MetadataFile<Set<string>>(store.blobs, 'driven', warn).read();
      return new Map([...(driven ?? [])].map((part) => [part, COORDINATOR]));
    };
    return new CheckpointOwnership(store, file, (await file.read()) ?? (await migrate()));
  }

  /** The nodes that hold any part. */
  get holdingNodes(): string[] {
    return [...new Set(this.holders.values())].filter((holder) => holder !== COORDINATOR);
  }

  /** The node that holds a part, or `undefined` if no node does. */
  holderOf(part: string): string | undefined {
    return this.holders.get(part) || undefined;
  }

  /** Whether renaming `from` would overwrite state that `to` has with another holder. */
  async collides(from: string, to: string, node = COORDINATOR): Promise<boolean> {
    const [here, there] = [this.holders.get(from) ?? node, this.holders.get(to) ?? COORDINATOR];
    if (here === there || (here === COORDINATOR && !this.holders.has(from))) return false;
    return there !== COORDINATOR || holdsKeys(this.store, { unit: to });
  }

  /** Records nodes as the holders of the parts that they report and that have no holder, then applies renames. */
  async register(sessions: readonly WorkerSession[], topology: Graph): Promise<void> {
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
      session.heldParts = [...new Set(session.installed!.held.map((part) => currentIdOf(topology, part)))];
  }

  /** Makes the coordinator the holder. Call this before it drives these parts. */
  take(parts: readonly string[]): Promise<void> {
    return this.setHolder(parts, COORDINATOR);
  }

  /** Takes these parts from an absent node, so that they start with no state. */
  async forfeit(parts: readonly string[]): Promise<void> {
    await this.store.discard(parts);
    await this.take(parts);
  }

  /** Sends a node its assignment with the state that it gains, and takes back the state that it loses. */
  async assign(session: WorkerSession, assignment: Assignment): Promise<void> {
    const { connection, node, discard } = session;
    const wanted = assignment.standalone.flatMap(scopeOf);
    const held = session.heldParts!.filter((part) => (this.holders.get(part) ?? node) === node);
    const stale = session.heldParts!.filter((part) => !held.includes(part));
    await this.setHolder(wanted, node);
    const restore = await this.store.load(wanted.filter((part) => !held.includes(part)));
    const formerLogs = new Map(assignment.logs.map(({ id }) => [id, this.logIdsOf(id)]));
    await connection.call('assign', { assignment, restore, formerLogs, stale, discard });

    const surplus = held.filter((part) => !wanted.includes(part));
    if (surplus.length > 0)
      await this.store.importState(await connection.call('handOver', surplus), session.tables);
    await this.take(
      [...this.holders].flatMap(([part, at]) => (at === node && !wanted.includes(part) ? part : [])),
    );
    if (surplus.length > 0) await connection.call('disown', surplus);
    [session.heldParts, session.assignment, session.discard] = [wanted, assignment, undefined];
    session.parallelism = undefined;
  }

  private logIdsOf(unit: string): string[] {
    const offset = this.store.manifest.read.get(unit);
    return offset ? [offset, ...(offset.earlier ?? [])].map(({ logId }) => logId) : [];
  }

  private setHolder(parts: readonly string[], holder: string): Promise<void> {
    return this.update((holders) => new Map([...holders, ...parts.map((part) => [part, holder] as const)]));
  }

  private update(change: (holders: Holders) => Holders): Promise<void> {
    return this.updates.run(async () => {
      const holders = change(this.holders);
      if (!this.isInDoubt && isDeepStrictEqual(holders, this.holders)) return;
      this.isInDoubt = true;
      await this.file.write(holders);
      [this.holders, this.isInDoubt] = [holders, false];
    });
  }
}
