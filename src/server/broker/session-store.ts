import { createHash } from 'node:crypto';
import { readdirSync, renameSync, rmSync, statfsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { systemClock } from '../../platform/clock.js';
import { messageOf } from '../../platform/errors.js';
import { DRAFT_PREFIX, makeFolderSync } from '../../platform/files.js';
import { randomName, systemRandom } from '../../platform/random.js';
import { moveInto, namesIn, type OtherBroker, SESSIONS } from './handover.js';
import { ownerIn, PersistentSession, readSessionFile, writeSessionFile } from './session.js';

export interface SessionLimits {
  sessions: number;
  /** The limit on all queues together, except those of sources. */
  queuedBytes: number;
  awayMs: number;
}

/** The limit on `queuedBytes` when the disk is full: a quarter of the headroom that logs leave. */
const QUEUED_ON_FULL_DISK = { bytes: 16 * 2 ** 20, share: 1 / 64 };
const FOLDER_NAME = /^[0-9a-f]{32}-[0-9a-z]{8}$/;
const hashOf = (clientId: string): string => createHash('sha256').update(clientId).digest('hex').slice(0, 32);
const hashIn = (path: string): string => basename(path).slice(0, 32);

/** The persistent sessions, each in a folder whose name starts with a hash of its client id. */
export class SessionStore {
  private readonly byHash = new Map<string, PersistentSession>();
  private readonly removals = new Set<Promise<void>>();

  /** `job` is the one whose folder this is, if any. */
  constructor(
    private readonly path: string,
    private readonly job: string | undefined,
    private readonly limits: SessionLimits,
    private readonly warn: (message: string) => void,
    private readonly onChange: () => void,
  ) {
    makeFolderSync(path);
    for (const name of readdirSync(path)) {
      if (name.startsWith(DRAFT_PREFIX)) rmSync(join(path, name), { recursive: true, force: true });
      if (FOLDER_NAME.test(name)) this.load(join(path, name));
    }
  }

  get all(): PersistentSession[] {
    return [...this.byHash.values()];
  }

  find(clientId: string): PersistentSession | undefined {
    return this.byHash.get(hashOf(clientId));
  }

  create(clientId: string): PersistentSession {
    const { sessions } = this.limits;
    if (this.byHash.size >= sessions) {
      const away = this.all.filter(({ client, owner }) => !client && !owner);
      const [oldest] = away.sort((a, b) => a.awaySince - b.awaySince);
      if (!oldest) throw new Error(`all ${sessions} persistent sessions are in use`);
      this.end(oldest, `it keeps ${sessions} sessions`);
    }
    const path = join(this.path, `${hashOf(clientId)}-${randomName(systemRandom)}`);
    makeFolderSync(path);
    const session = Object.assign(new PersistentSession(path, this.job, this.warn), { clientId });
    this.byHash.set(hashIn(path), session);
    return session;
  }

  /** Takes the sessions in another broker's folder. A `run` leaves those of other jobs' sources. */
  takeOver({ folder, job }: OtherBroker): void {
    for (const name of namesIn(join(folder, SESSIONS)).filter((name) => FOLDER_NAME.test(name))) {
      const path = join(folder, SESSIONS, name);
      const record = readSessionFile(path);
      const owner = record && ownerIn(record, job);
      if (owner && owner.job !== (this.job ?? owner.job)) continue;
      const existing = this.byHash.get(hashIn(path))?.owner;
      if (existing && existing.job !== owner?.job) {
        this.warn(
          `the embedded broker leaves the session in ${path}: a source of "${existing.job}" has its client id`,
        );
        continue;
      }
      // The owner is written into the file, since after the move the folder no longer implies it.
      if (owner && job !== undefined) writeSessionFile(path, { ...record, owner });
      const moved = moveInto(this.path, path);
      if (moved) this.load(moved);
    }
    this.onChange();
  }

  /** Closes a session, and moves it to another broker's folder. */
  async handOver(session: PersistentSession, folder: string): Promise<void> {
    this.forget(session);
    await session.queue.flush();
    await session.queue.close();
    moveInto(join(folder, SESSIONS), session.path);
  }

  /** Appends the queue of one session to another's. The first is deleted once the copy is synced. */
  merge(from: PersistentSession, into: PersistentSession): void {
    this.forget(from);
    for (const message of from.queue.backlog()) if (!message.retain) into.push(message);
    this.track(
      from,
      into.queue.flush().then((isSynced) => (isSynced ? this.remove(from) : from.queue.close())),
    );
  }

  /** Ends the sessions that are past a limit, except those of sources. */
  enforceLimits(queuedBytes = this.limits.queuedBytes): void {
    const { awayMs } = this.limits;
    const outside = this.all.filter(({ owner }) => !owner);
    let bytes = 0;
    for (const session of outside.sort((a, b) => a.queue.bytes - b.queue.bytes)) {
      if (!session.client && systemClock.monotonic() - session.awaySince > awayMs) {
        this.end(session, `it has been away for ${awayMs / 86_400_000} days`);
      } else if ((bytes += session.queue.bytes) > queuedBytes) {
        this.end(
          session,
          `it has room for ${+(queuedBytes / 2 ** 20).toPrecision(3)} MB for subscribers, and this queue was the longest`,
        );
      }
    }
  }

  /** For a full disk: ends the longest queues of outside subscribers, until the rest are too small to be the cause. */
  makeRoom(): void {
    const { blocks, bsize } = statfsSync(this.path);
    this.enforceLimits(
      Math.min(QUEUED_ON_FULL_DISK.bytes, QUEUED_ON_FULL_DISK.share * blocks * bsize || Infinity),
    );
  }

  /** Deletes a session and its queue. If `reason` is given, a warning says how many messages are lost. */
  end(session: PersistentSession, reason?: string): void {
    if (this.byHash.get(hashIn(session.path)) !== session) return;
    const { clientId, queue, path } = session;
    if (reason) {
      this.warn(
        `the embedded broker has ended the session of ${JSON.stringify(clientId ?? path)}, ` +
          `with ${queue.length} messages undelivered: ${reason}`,
      );
    }
    this.forget(session);
    this.track(session, this.remove(session));
  }

  async close(): Promise<void> {
    await Promise.all([...this.all.map(({ queue }) => queue.close()), ...this.removals]);
  }

  /** The folder is renamed before it is deleted, so that a crash cannot leave half a session. */
  private async remove({ path, queue }: PersistentSession): Promise<void> {
    const closed = queue.discard();
    const renamed = join(this.path, DRAFT_PREFIX + basename(path));
    renameSync(path, renamed);
    await closed;
    await rm(renamed, { recursive: true, force: true });
  }

  private forget(session: PersistentSession): void {
    if (this.byHash.get(hashIn(session.path)) === session) this.byHash.delete(hashIn(session.path));
    session.client?.disconnect();
    this.onChange();
  }

  private track({ path }: PersistentSession, removing: Promise<void>): void {
    const removal = removing
      .catch((error: unknown) => this.warn(`cannot remove ${path}: ${messageOf(error)}`))
      .finally(() => this.removals.delete(removal));
    this.removals.add(removal);
  }

  /** A client that has had a session with two brokers gets one session with the contents of both. */
  private load(path: string): void {
    const session = new PersistentSession(path, this.job, this.warn);
    const twin = this.byHash.get(hashIn(path));
    if (twin) {
      twin.clientId ??= session.clientId;
      twin.setSubscriptions(new Map([...session.subscriptions, ...twin.subscriptions]));
      if (session.owner && !twin.owner) twin.setOwner(session.owner);
      return this.merge(session, twin);
    }
    this.byHash.set(hashIn(path), session);
    if (session.clientId !== undefined) return;
    this.warn(
      `the subscriptions in ${path} are damaged: the ${session.queue.length} messages there are kept, ` +
        'and no more are queued until that client subscribes again',
    );
  }
}
