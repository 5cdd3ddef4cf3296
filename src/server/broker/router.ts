import { join } from 'node:path';
import { type Cancel, every, systemClock } from '../../platform/clock.js';
import { messageOf } from '../../platform/errors.js';
import { makeFolderSync } from '../../platform/files.js';
import { Throttle } from '../../platform/throttle.js';
import { isShared, matches } from '../../formats/topics.js';
import { DiskFolder } from '../../log/folder.js';
import type { Client, Publish, Subscriptions } from './client.js';
import { MAX_IN_FLIGHT } from './disk-queue.js';
import { memorySizeOf } from './memory-queue.js';
import { type RetainedLimits, RetainedMessages } from './retained.js';
import type { PersistentSession } from './session.js';
import { type SessionLimits, SessionStore } from './session-store.js';
import { type ExpectedSource, SourceSessions } from './sources.js';

export interface Limits extends SessionLimits, RetainedLimits {
  /** The limit on the queue of one source. */
  sourceBytes: number;
}

const LIMITS: Limits = {
  sourceBytes: 64 * 2 ** 20,
  sessions: 1_000,
  queuedBytes: 512 * 2 ** 20,
  awayMs: 7 * 86_400_000,
  retainedTopics: 100_000,
  retainedBytes: 64 * 2 ** 20,
};

/** The broker stops short of where a source's log stops, so that the log has room for what is queued here. */
const HEADROOM_FACTOR = 1.25;
const RETRY_MS = 20;
/** A source whose queue is full, and that has been disconnected this long, may have moved to a new session. */
const REPLACED_AFTER_MS = 60_000;
const LIMIT_CHECK = { ms: 3_600_000, bytes: 2 ** 20 };
const MAX_CACHED_TOPICS = 20_000;
/** The limit on the held QoS 0 messages and wills of clients that have disconnected. */
const MAX_DISCONNECTED_BYTES = 16 * 2 ** 20;

/** Who gets the messages of one topic. */
interface Recipients {
  /** A source reads the topic. */
  isInput: boolean;
  /** A source that has not subscribed yet reads the topic. */
  isAwaited: boolean;
  clients: { client: Client; qos: number }[];
  sessions: { session: PersistentSession; qos: number }[];
}

/** Stores and forwards each publish, or holds it while it cannot be stored for a source that reads it. */
export class Router {
  readonly sessions: SessionStore;
  private readonly sources: SourceSessions;
  private readonly retained: RetainedMessages;
  private readonly disk: DiskFolder;
  private readonly limits: Limits;
  private readonly clients = new Set<Client>();
  /** The clients that have held publishes, in the order in which they are retried. */
  private readonly held = new Set<Client>();
  /** The unfinished QoS 2 exchanges of persistent clients that are away, by client id. */
  private readonly awaitingPubrel = new Map<string, Client['awaitingPubrel']>();
  private readonly recipientsCache = new Map<string, Recipients>();
  private readonly warnings = new Throttle(systemClock, 1, 60_000);
  private readonly evictions = new Throttle(systemClock, 1, 1_000);
  private readonly cancelLimitChecks: Cancel;
  private bytesSinceLimitCheck = 0;
  private cancelRetry: Cancel | undefined;
  private stopped = false;
  /** Why a publish was last held. */
  private holdReason = '';

  constructor(
    path: string,
    limits: Partial<Limits>,
    private readonly warn: (message: string) => void,
  ) {
    this.limits = { ...LIMITS, ...limits };
    makeFolderSync(path);
    this.disk = new DiskFolder(path, HEADROOM_FACTOR);
    this.retained = new RetainedMessages(join(path, 'retained'), this.limits, warn);
    const onSessionEnded = (): void => this.recipientsCache.clear();
    this.sessions = new SessionStore(join(path, 'sessions'), this.limits, warn, onSessionEnded);
    this.sources = new SourceSessions(this.sessions, warn);
    this.cancelLimitChecks = every(systemClock, LIMIT_CHECK.ms, () => this.sessions.enforceLimits());
  }

  /** Why publishers are waiting, if any is. */
  get holdUp(): string | undefined {
    return this.held.size > 0 ? this.holdReason : undefined;
  }

  expect(sources: readonly ExpectedSource[]): void {
    this.sources.expect(sources);
    this.recipientsCache.clear();
  }

  /** Lets publishers through to the sources that have subscribed. */
  checkSources(): void {
    if (!this.stopped && this.sources.update()) this.recipientsCache.clear();
  }

  connect(client: Client): void {
    this.clients.add(client);
    if (!client.clean)
      client.awaitingPubrel = this.awaitingPubrel.get(client.clientId) ?? client.awaitingPubrel;
    this.awaitingPubrel.delete(client.clientId);
    const session = this.sessions.find(client.clientId);
    if (session && !client.clean) return this.attach(client, session);
    // A source that starts afresh connects cleanly to end its old session. The queue is kept for its new session.
    if (session?.servesSource) this.unbind(session);
    if (session && !session.ofSource) this.sessions.end(session);
  }

  disconnect(client: Client): void {
    this.clients.delete(client);
    if (!client.clean && client.awaitingPubrel.size > 0) {
      this.awaitingPubrel.set(client.clientId, client.awaitingPubrel);
      if (this.awaitingPubrel.size > this.limits.sessions)
        this.awaitingPubrel.delete(this.awaitingPubrel.keys().next().value!);
    }
    if (client.session?.client === client) client.session.attach(undefined);
    if (client.subscriptions.size > 0) this.recipientsCache.clear();
    client.dropUnacknowledged();
    if (!client.isHeld) return void this.held.delete(client);
    const disconnectedBytes = [...this.held].reduce(
      (sum, other) => sum + (other.isDisconnected ? other.waitingBytes : 0),
      0,
    );
    if (disconnectedBytes <= MAX_DISCONNECTED_BYTES) return;
    this.held.delete(client);
    this.warnRarely('the embedded broker drops QoS 0 messages of clients that left while they had to wait');
  }

  /** Changes a client's subscriptions. Throws if a persistent session cannot be saved. */
  resubscribe(client: Client, change: (subscriptions: Subscriptions) => void): void {
    this.recipientsCache.clear();
    if (client.clean) return change(client.subscriptions);
    if (client.isDisconnected) return;
    // A client that only publishes needs nothing on disk.
    if (!client.session) this.attach(client, this.sessions.create(client.clientId));
    const subscriptions = new Map(client.session!.subscriptions);
    change(subscriptions);
    client.session!.setSubscriptions(subscriptions);
  }

  sendRetained(client: Client, subscriptions: Subscriptions): void {
    if (client.isDisconnected) return;
    for (const [topic, payload, qos] of this.retained.values()) {
      const granted = Math.min(qos, qosFor(subscriptions, topic));
      const message = { topic, payload, retain: true };
      if (granted === 0) client.memoryQueue.sendAtMostOnce(message);
      else if (granted > 0 && client.session) client.session.push(message);
      else if (granted > 0) client.memoryQueue.sendAtLeastOnce(message);
    }
  }

  publish(client: Client, publish: Publish): void {
    if (this.stopped) return;
    client.receive(publish);
    if (!this.held.has(client)) this.drain(client);
  }

  /** Calls `proceed` once the connected subscribers of a topic have room for more. */
  whenReady(topic: string, proceed: () => void): void {
    const congested = this.recipientsOf(topic).clients.find(({ client }) => client.memoryQueue.isCongested);
    if (congested) congested.client.memoryQueue.whenReady(proceed);
    else proceed();
  }

  /** Stops taking publishes, and acknowledges all that were taken, so that no publisher sends them again. */
  async stop(): Promise<void> {
    this.stopped = true;
    this.cancelRetry?.();
    this.cancelLimitChecks();
    await Promise.all([this.retained.flush(), ...this.sessions.all.map(({ queue }) => queue.flush())]);
    for (const client of this.clients) client.acknowledge();
  }

  async close(): Promise<void> {
    await Promise.all([this.retained.close(), this.sessions.close()]);
    this.disk.close();
  }

  private attach(client: Client, session: PersistentSession): void {
    client.session = session;
    session.clientId = client.clientId;
    session.hasConnected = true;
    session.attach(client);
    this.recipientsCache.clear();
  }

  private unbind(session: PersistentSession): void {
    this.sources.unbind(session);
    this.recipientsCache.clear();
  }

  private drain(client: Client): void {
    client.offer((publish) => this.take(client, publish));
    if (!client.isHeld) return void this.held.delete(client);
    this.held.add(client);
    this.cancelRetry ??= systemClock.after(RETRY_MS, () => {
      this.cancelRetry = undefined;
      this.checkSources();
      const waitingClients = [...this.held];
      // The first client moves to the back, so that one busy publisher cannot take all the room every time.
      this.held.delete(waitingClients[0]!);
      for (const waiting of waitingClients) this.drain(waiting);
    });
  }

  /** Stores and forwards a publish. Returns false if it must be held. */
  private take(from: Client, publish: Publish): boolean {
    const { topic, payload, qos, retain, packetId } = publish;
    const recipients = this.recipientsOf(topic);
    if (!this.admits(recipients, publish)) return false;
    if (retain && this.retained.failing) return this.holdFor('it cannot store retained messages');
    if (qos === 2 && packetId !== 0) {
      // A duplicate is acknowledged, and not delivered, once the first copy is synced.
      const first = from.awaitingPubrel.get(packetId);
      if (first) return first.unsynced === 0;
      from.awaitingPubrel.set(packetId, publish.commit);
    }

    const awaitSync = (): (() => void) | undefined => {
      if (packetId === 0) return undefined;
      publish.commit.unsynced++;
      return () => --publish.commit.unsynced === 0 && from.acknowledgeSoon();
    };
    const message = { topic, payload };
    if (retain) this.retained.set(topic, payload, qos, awaitSync());
    for (const { session, qos: granted } of recipients.sessions) {
      if (Math.min(qos, granted) > 0 || (recipients.isInput && session.servesSource)) {
        session.push(message, awaitSync());
        this.bytesSinceLimitCheck += memorySizeOf(message);
      } else session.client?.memoryQueue.sendAtMostOnce(message);
    }
    for (const { client, qos: granted } of recipients.clients) {
      if (Math.min(qos, granted) > 0) client.memoryQueue.sendAtLeastOnce(message);
      else client.memoryQueue.sendAtMostOnce(message);
    }
    if (this.bytesSinceLimitCheck > LIMIT_CHECK.bytes) {
      this.bytesSinceLimitCheck = 0;
      this.sessions.enforceLimits();
    }
    return true;
  }

  /** Whether every session that must queue the message can store it now. */
  private admits({ isInput, isAwaited, sessions }: Recipients, publish: Publish): boolean {
    if (isAwaited) return this.holdFor('a source has not subscribed');
    return sessions.every(({ session, qos }) => {
      if (isInput && session.servesSource)
        return (
          this.hasRoom(session) && this.diskHasRoom(session, memorySizeOf(publish)) && this.canDrain(session)
        );
      return Math.min(qos, publish.qos) === 0 || this.diskHasRoom(session, 0);
    });
  }

  private hasRoom(source: PersistentSession): boolean {
    const { sourceBytes } = this.limits;
    if (source.queue.bytes < sourceBytes) return true;
    if (!source.client && systemClock.monotonic() - source.awaySince > REPLACED_AFTER_MS) this.unbind(source);
    this.warnOfWait(`${sourceBytes / 2 ** 20} MB are queued for the source of ${source.filters.join(', ')}`);
    return false;
  }

  /** Only input claims its bytes in advance, so that it leaves room for the results that it causes. */
  private diskHasRoom({ queue }: PersistentSession, claimedBytes: number): boolean {
    try {
      this.disk.claim(claimedBytes);
      if (!queue.failing) return true;
      this.holdFor('it cannot write to its disk');
    } catch (error) {
      this.warnOfWait(messageOf(error));
    }
    if (this.evictions.admits()) this.sessions.makeRoom();
    return false;
  }

  /**
   * A queue shrinks only once its source has copied the messages into its own log. So a queue must leave as much of
   * the disk free as it can have in flight, or neither could go on.
   */
  private canDrain(source: PersistentSession): boolean {
    if (this.disk.canSpare(Math.min(source.queue.bytes, MAX_IN_FLIGHT.bytes))) return true;
    this.warnOfWait(`its disk has no room to queue more for the source of ${source.filters.join(', ')}`);
    return false;
  }

  private holdFor(cause: string): false {
    this.holdReason = cause;
    return false;
  }

  private warnOfWait(cause: string): void {
    this.holdFor(cause);
    this.warnRarely(`the embedded broker makes publishers wait: ${cause}`);
  }

  private recipientsOf(topic: string): Recipients {
    let recipients = this.recipientsCache.get(topic);
    if (recipients) return recipients;
    const isInput = this.sources.isInput(topic);
    recipients = {
      isInput,
      isAwaited: isInput && this.sources.isAwaitingSourceOf(topic),
      clients: [...this.clients]
        .map((client) => ({ client, qos: qosFor(client.subscriptions, topic) }))
        .filter(({ qos }) => qos >= 0),
      // A source's filter can match more than it reads: `#` leaves out results and control traffic.
      sessions: this.sessions.all
        .filter((session) => session.isActive && (isInput || !session.ofSource))
        .map((session) => ({ session, qos: qosFor(session.subscriptions, topic) }))
        .filter(({ qos }) => qos >= 0),
    };
    if (this.recipientsCache.size >= MAX_CACHED_TOPICS) this.recipientsCache.clear();
    this.recipientsCache.set(topic, recipients);
    return recipients;
  }

  private warnRarely(message: string): void {
    if (this.warnings.admits(message)) this.warn(message);
  }
}

/** The highest QoS among the subscriptions that match, or -1. This broker delivers nothing to shared subscriptions. */
function qosFor(subscriptions: Subscriptions, topic: string): number {
  let highest = -1;
  for (const [filter, qos] of subscriptions)
    if (qos > highest && !isShared(filter) && matches(filter, topic)) highest = qos;
  return highest;
}
