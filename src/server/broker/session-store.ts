import { createHash } from 'node:crypto';
import { readdirSync, renameSync, rmSync, statfsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { systemClock } from '../../platform/clock.js';
import { messageOf } from '../../platform/errors.js';
import { DRAFT_PREFIX, makeFolderSync } from '../../platform/files.js';
import { randomName, systemRandom } from '../../platform/random.js';
import { PersistentSession } from './session.js';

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

  constructor(
    private readonly path: string,
    private readonly limits: SessionLimits,
    private readonly warn: (message: string) => void,
    private readonly onSessionEnded: () => void,
  ) {
    makeFolderSync(path);
    for (const name of readdirSync(path)) {
      if (name.startsWith(DRAFT_PREFIX)) rmSync(join(path, name), { recursive: true, force: true });
      if (!FOLDER_NAME.test(name)) continue;
      const session = this.open(join(path, name));
      if (session.clientId !== undefined) continue;
      warn(
        `the subscriptions in ${session.path} are damaged: the ${session.queue.length} messages there are kept, ` +
          'and no more are queued until that client subscribes again',
      );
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
      const away = this.all.filter(
        ({ client, servesSource, ofSource }) => !client && !servesSource && !ofSource,
      );
      const [oldest] = away.sort((a, b) => a.awaySince - b.awaySince);
      if (!oldest) throw new Error(`all ${sessions} persistent sessions are in use`);
      this.end(oldest, `it keeps ${sessions} sessions`);
    }
    const path = join(this.path, `${hashOf(clientId)}-${randomName(systemRandom)}`);
    makeFolderSync(path);
    return Object.assign(this.open(path), { clientId, isNew: true });
  }

  /** Ends the sessions that are past a limit, except those of sources. */
  enforceLimits(queuedBytes = this.limits.queuedBytes): void {
    const { awayMs } = this.limits;
    const outside = this.all.filter((session) => !session.servesSource && !session.ofSource);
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
    this.byHash.delete(hashIn(session.path));
    const { clientId, queue, client, path } = session;
    if (reason) {
      this.warn(
        `the embedded broker has ended the session of ${JSON.stringify(clientId ?? path)}, ` +
          `with ${queue.length} messages undelivered: ${reason}`,
      );
    }
    client?.disconnect();
    this.onSessionEnded();
    const removal = this.remove(session)
      .catch((error: unknown) => this.warn(`cannot remove ${path}: ${messageOf(error)}`))
      .finally(() => this.removals.delete(removal));
    this.removals.add(removal);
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

  private open(path: string): PersistentSession {
    const session = new PersistentSession(path, this.warn);
    this.byHash.set(hashIn(path), session);
    return session;
  }
}
