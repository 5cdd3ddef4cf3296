import { messageOf } from '../../platform/errors.js';
import { covers } from '../../formats/topics.js';
import type { PersistentSession } from './session.js';
import type { SessionStore } from './session-store.js';

/** A source of the topology that reads from this broker. */
export interface ExpectedSource {
  filters: readonly string[];
  takes(topic: string): boolean;
  /** How many of the source's tasks have subscribed, or 0 until every task that can subscribe has. */
  subscribedTasks(): number;
}

/** Ignores `$SYS/` filters, which bring no input. */
const coversAll = (wide: readonly string[], narrow: readonly string[]): boolean =>
  narrow.every((other) => other.startsWith('$SYS/') || wide.some((filter) => covers(filter, other)));

const areEquivalent = (a: readonly string[], b: readonly string[]): boolean =>
  coversAll(a, b) && coversAll(b, a);

const hasDefaultId = ({ clientId }: PersistentSession): boolean => !!clientId?.startsWith('freshet');

/**
 * Binds the topology's sources to their sessions. MQTT does not say who a client is, so a source's session is
 * recognised by its filters, once the source is known to have subscribed.
 */
export class SourceSessions {
  private expected: readonly ExpectedSource[] = [];
  /** The sources that are not known to have subscribed. Publishers to their topics wait. */
  private readonly awaited = new Set<ExpectedSource>();
  /** The sources that have had a session. They stay awaited until they have a session again. */
  private readonly bound = new WeakSet<ExpectedSource>();

  constructor(
    private readonly sessions: SessionStore,
    private readonly warn: (message: string) => void,
  ) {}

  /** Announces the sources of a version of the topology that is about to start. */
  expect(sources: readonly ExpectedSource[]): void {
    this.expected = sources;
    this.awaited.clear();
    for (const source of sources) this.awaited.add(source);
    for (const session of this.sessions.all) {
      session.hasConnected = !!session.client;
      session.isNew = session.servesSource = false;
    }
  }

  /** Whether any source reads the topic. */
  isInput(topic: string): boolean {
    return this.expected.some((source) => source.takes(topic));
  }

  /** Whether a source that has not subscribed yet reads the topic. */
  isAwaitingSourceOf(topic: string): boolean {
    return [...this.awaited].some((source) => source.takes(topic));
  }

  /** For a source that may have moved to another session. Its publishers wait until it is bound again. */
  unbind(session: PersistentSession): void {
    session.hasConnected = session.servesSource = false;
    // An existing session has received the same messages, so it must not inherit them as well.
    for (const other of this.sessions.all) other.isNew = false;
    for (const source of this.expected)
      if (coversAll(session.filters, source.filters)) this.awaited.add(source);
  }

  /** Binds the sources that have subscribed since the last call. Returns whether there were any. */
  update(): boolean {
    const before = this.awaited.size;
    for (const source of this.awaited) {
      // Sources with the same filters cannot be told apart, so they are bound together.
      const equivalent = this.expected.filter(({ filters }) => areEquivalent(filters, source.filters));
      const tasks = equivalent.map((other) => other.subscribedTasks());
      if (tasks.includes(0)) continue;
      const hasSession = this.bind(
        source.filters,
        tasks.reduce((sum, count) => sum + count),
      );
      if (!hasSession && this.bound.has(source)) continue;
      for (const other of equivalent) {
        this.awaited.delete(other);
        if (hasSession) this.bound.add(other);
      }
    }
    if (this.awaited.size === before) return false;
    if (this.awaited.size === 0) this.endUnusedSessions();
    return true;
  }

  /** Finds the sessions of `tasks` source tasks with these filters, by the best guess that gives enough of them. */
  private bind(filters: readonly string[], tasks: number): boolean {
    const wide = this.sessions.all.filter(
      (session) => session.hasConnected && coversAll(session.filters, filters),
    );
    const exact = wide.filter((session) => coversAll(filters, session.filters));
    const candidateSets = [
      exact.filter(({ ofSource }) => ofSource),
      exact.filter(hasDefaultId),
      wide.filter(hasDefaultId),
      exact,
    ];
    const found = candidateSets.find(({ length }) => length >= tasks) ?? wide;
    for (const session of found) {
      session.servesSource = true;
      // With more sessions than tasks, one of the sessions belongs to an outside client.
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

  /** After `--fresh` or a rename, a source has a new client id. Its new session takes over the old session's queue. */
  private inherit(successor: PersistentSession): void {
    const old = this.sessions.all.find(
      (session) => !session.isActive && areEquivalent(session.filters, successor.filters),
    );
    if (!old) return;
    for (const message of old.queue.backlog()) if (!message.retain) successor.push(message);
    // The old session must not be inherited twice or ended early. It is ended once the copy is synced.
    old.subscriptions = new Map();
    old.servesSource = true;
    successor.isNew = false;
    void successor.queue.flush().then((synced) => synced && this.sessions.end(old));
  }

  /** Ends the sessions of removed sources. A session with a backlog stays, in case its source comes back. */
  private endUnusedSessions(): void {
    for (const session of this.sessions.all) {
      if (session.isActive || session.servesSource) continue;
      if (session.queue.length === 0) this.sessions.end(session);
      else
        this.warn(
          `the embedded broker keeps ${session.queue.length} messages for a source of ` +
            `${session.filters.join(', ')} that is not running, in ${session.path}`,
        );
    }
  }
}
