import { messageOf } from '../../platform/errors.js';
import { covers } from '../../formats/topics.js';
import type { PersistentSession } from './session.js';
import type { Sessions } from './sessions.js';

/** A source of the topology that reads from this broker. */
export interface ExpectedSource {
  filters: readonly string[];
  takes(topic: string): boolean;
  /** How many of its tasks are subscribed: 0 until all that can be are. */
  subscribedTasks(): number;
}

/** Ignores `$SYS/` filters, which bring no input. */
const coversAll = (wide: readonly string[], narrow: readonly string[]): boolean =>
  narrow.every((other) => other.startsWith('$SYS/') || wide.some((filter) => covers(filter, other)));

const areEquivalent = (a: readonly string[], b: readonly string[]): boolean =>
  coversAll(a, b) && coversAll(b, a);

const hasDefaultId = ({ clientId }: PersistentSession): boolean => !!clientId?.startsWith('freshet');

/**
 * Ties the topology's sources to their sessions. MQTT does not say who a client is, so a source's session is
 * recognised by its filters, once the source is known to have subscribed.
 */
export class Sources {
  private expected: readonly ExpectedSource[] = [];
  private readonly awaited = new Set<ExpectedSource>();
  /** Those that have had a session, and so must not go on without one. */
  private readonly bound = new WeakSet<ExpectedSource>();

  constructor(
    private readonly sessions: Sessions,
    private readonly warn: (message: string) => void,
  ) {}

  /** A version of the topology is about to start. */
  expect(sources: readonly ExpectedSource[]): void {
    this.expected = sources;
    this.awaited.clear();
    for (const source of sources) this.awaited.add(source);
    for (const session of this.sessions.all) {
      session.seen = !!session.peer;
      session.isNew = session.guarded = false;
    }
  }

  read(topic: string): boolean {
    return this.expected.some((source) => source.takes(topic));
  }

  /** Whether a source that has not subscribed yet reads the topic. */
  areAwaitedFor(topic: string): boolean {
    return [...this.awaited].some((source) => source.takes(topic));
  }

  /** A source may have left its session for another. Publishers wait until it is clear which one it has. */
  unbind(session: PersistentSession): void {
    session.seen = session.guarded = false;
    // A session that is there already has had the same messages, so it must not inherit them.
    for (const other of this.sessions.all) other.isNew = false;
    for (const source of this.expected)
      if (coversAll(session.filters, source.filters)) this.awaited.add(source);
  }

  /** Looks for sources that have subscribed since the last call, and says whether there were any. */
  update(): boolean {
    const before = this.awaited.size;
    for (const source of this.awaited) {
      // Sources with the same filters cannot be told apart, so they are bound together.
      const twins = this.expected.filter(({ filters }) => areEquivalent(filters, source.filters));
      const tasks = twins.map((twin) => twin.subscribedTasks());
      if (tasks.includes(0)) continue;
      const hasSession = this.bind(
        source.filters,
        tasks.reduce((sum, count) => sum + count),
      );
      if (!hasSession && this.bound.has(source)) continue;
      for (const twin of twins) {
        this.awaited.delete(twin);
        if (hasSession) this.bound.add(twin);
      }
    }
    if (this.awaited.size === before) return false;
    if (this.awaited.size === 0) this.endUnread();
    return true;
  }

  private bind(filters: readonly string[], tasks: number): boolean {
    const wide = this.sessions.all.filter((session) => session.seen && coversAll(session.filters, filters));
    const exact = wide.filter((session) => coversAll(filters, session.filters));
    const guesses = [
      exact.filter(({ ofSource }) => ofSource),
      exact.filter(hasDefaultId),
      wide.filter(hasDefaultId),
      exact,
    ];
    const found = guesses.find(({ length }) => length >= tasks) ?? wide;
    for (const session of found) {
      session.guarded = true;
      // With more sessions than tasks, one of them belongs to someone else.
      if (found.length > tasks) continue;
      if (!session.ofSource) this.markAsSource(session);
      if (session.isNew) this.inherit(session);
    }
    return found.length > 0;
  }

  private markAsSource(session: PersistentSession): void {
    session.ofSource = true;
    try {
      session.save();
    } catch (error) {
      this.warn(`cannot save a source's session: ${messageOf(error)}`);
    }
  }

  /** After `--fresh` or a change of name, a source has a new client id. It takes over what the old one had not read. */
  private inherit(heir: PersistentSession): void {
    const old = this.sessions.all.find(
      (session) => !session.isActive && areEquivalent(session.filters, heir.filters),
    );
    if (!old) return;
    for (const message of old.queue.backlog()) if (!message.retain) heir.push(message);
    // It is spoken for, and goes once the copy is safe.
    old.subscriptions = new Map();
    old.guarded = true;
    heir.isNew = false;
    void heir.queue.flush().then((synced) => synced && this.sessions.end(old));
  }

  /** Ends the sessions of sources that are gone. One with a backlog stays, in case its source comes back. */
  private endUnread(): void {
    for (const session of this.sessions.all) {
      if (session.isActive || session.guarded) continue;
      if (session.queue.length === 0) this.sessions.end(session);
      else
        this.warn(
          `the embedded broker keeps ${session.queue.length} messages for a source of ` +
            `${session.filters.join(', ')} that is not running, in ${session.path}`,
        );
    }
  }
}
