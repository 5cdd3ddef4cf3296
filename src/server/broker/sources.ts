import { isDeepStrictEqual } from 'node:util';
import type { LogLimits } from '../../api/graph.js';
import { messageOf } from '../../platform/errors.js';
import type { SourceName } from '../../transport/mqtt/source-marker.js';
import type { PersistentSession } from './session.js';
import type { SessionStore } from './session-store.js';
import { areEquivalent, coversAll, filtersOf, type SourceTopics, takes } from './source-topics.js';

/** A source of a job that reads from this broker. */
export interface ExpectedSource {
  step: string;
  onEach: boolean;
  topics: SourceTopics;
  log: LogLimits;
  /** Whether every one of the source's tasks that can subscribe has done so. */
  hasSubscribed(): boolean;
}

/** The sources of one job, and their sessions. */
export class JobSources {
  /** Empty while the job is stopped. Its sessions go on queueing. */
  private expected: readonly ExpectedSource[] = [];
  /** The sources that are not known to have subscribed. */
  private readonly awaited = new Set<ExpectedSource>();
  /** Whether there may be sessions of sources that only the previous version had. */
  private mayHaveUnused = false;

  constructor(
    readonly job: string,
    private readonly store: SessionStore,
    private readonly warn: (message: string) => void,
  ) {}

  /** Announces the sources of a version that is about to start. */
  expect(sources: readonly ExpectedSource[]): void {
    this.suspend();
    this.expected = sources;
    for (const source of sources) this.awaited.add(source);
    this.mayHaveUnused = true;
  }

  suspend(): void {
    this.expected = [];
    this.awaited.clear();
    this.mayHaveUnused = false;
  }

  /** Gives up the job's sessions, which move to another broker's folder. */
  async release(folder: string): Promise<void> {
    this.suspend();
    await Promise.all(this.sessions.map((session) => this.store.handOver(session, folder)));
  }

  reads(topic: string): boolean {
    return this.expected.some(({ topics }) => takes(topics, topic));
  }

  /** Whether a source that has subscribed reads the topic. */
  isReading(topic: string): boolean {
    return this.expected.some((source) => !this.awaited.has(source) && takes(source.topics, topic));
  }

  /**
   * The source for which publishers of the topic must wait, if there is one. They need not wait for a source whose
   * session already queues the topic. If the topic `isShared` with a running job, nor do they wait for a source that
   * is new to the topic.
   */
  awaitedFor(topic: string, isShared: boolean): ExpectedSource | undefined {
    return [...this.awaited].find((source) => {
      if (!takes(source.topics, topic)) return false;
      const current = this.sessionsOf(source).filter(({ owner }) =>
        isDeepStrictEqual(owner!.topics, source.topics),
      );
      if (!current.every((session) => session.isSubscribedTo(topic))) return true;
      if (current.length > 0) return source.onEach && !isShared;
      return !isShared || this.sessions.some((session) => !session.isActive && session.isSubscribedTo(topic));
    });
  }

  /** A source has named itself, and is about to subscribe. Throws if its session cannot be saved. */
  claim(session: PersistentSession, name: SourceName): void {
    const source = this.expected.find(({ step }) => step === name.step);
    if (!source) return;
    const { owner } = session;
    if (owner?.topics && owner.job !== this.job)
      throw new Error(`"${owner.job}" and "${this.job}" have sources with this client id: give each its own`);
    const isNew = !owner && session.subscriptions.size === 0;
    session.setOwner({ ...name, topics: source.topics, log: source.log });
    this.awaited.add(source);

    const others = this.sessions.filter((other) => other !== session);
    const replaced = others.filter(({ owner }) => owner!.step === name.step && owner!.node === name.node);
    // After `--fresh`, or a rename without `was`, a source has a new client id. It takes over the old one's queue.
    const inherited = [...replaced, ...others.filter((other) => isNew && !this.sourceOf(other))].find(
      (other) =>
        areEquivalent(
          other.owner!.topics ? filtersOf(other.owner!.topics) : other.filters,
          filtersOf(source.topics),
        ),
    );
    if (inherited) this.store.merge(inherited, session);
    for (const other of replaced) if (other !== inherited) this.retire(other);
  }

  /** Notes the sources that have subscribed since the last call. Returns whether that changes what is queued. */
  update(): boolean {
    const before = this.awaited.size;
    for (const source of this.awaited) {
      const { onEach, topics, log } = source;
      const sessions = this.sessionsOf(source).filter(({ client }) => client || !onEach);
      // What a task reports may date from the version before, so its subscriptions are checked too.
      if (!sessions.every(({ filters }) => coversAll(filters, filtersOf(topics))) || !source.hasSubscribed())
        continue;
      this.awaited.delete(source);
      for (const session of sessions) this.save(() => session.setOwner({ ...session.owner!, topics, log }));
    }
    if (this.awaited.size > 0 || !this.mayHaveUnused) return this.awaited.size < before;
    this.mayHaveUnused = false;
    for (const session of this.sessions) if (!this.sourceOf(session)) this.retire(session);
    return true;
  }

  /** Whether the session is that of one node's copy of a source, and another copy is connected. */
  hasLiveCopy(session: PersistentSession): boolean {
    const source = this.sourceOf(session);
    return !!source?.onEach && this.sessionsOf(source).some(({ client }) => client);
  }

  /** Stops queueing for a source that is gone. A session with a backlog stays, in case its source comes back. */
  retire(session: PersistentSession): void {
    const { queue, filters, path } = session;
    if (queue.length === 0) return this.store.end(session);
    this.save(() => session.setOwner({ job: this.job }));
    this.warn(
      `the embedded broker keeps ${queue.length} messages for a source of ${filters.join(', ')} that is not running, in ${path}`,
    );
  }

  private get sessions(): PersistentSession[] {
    return this.store.all.filter(({ owner }) => owner?.job === this.job);
  }

  private sourceOf({ owner }: PersistentSession): ExpectedSource | undefined {
    return this.expected.find(
      ({ step, onEach }) => step === owner?.step && onEach === (owner.node !== undefined),
    );
  }

  private sessionsOf(source: ExpectedSource): PersistentSession[] {
    return this.sessions.filter((session) => this.sourceOf(session) === source);
  }

  private save(change: () => void): void {
    try {
      change();
    } catch (error) {
      this.warn(`cannot save a source's session: ${messageOf(error)}`);
    }
  }
}
