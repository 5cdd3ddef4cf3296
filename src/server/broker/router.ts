import { join } from 'node:path';
import { type Cancel, every, systemClock } from '../../platform/clock.js';
import { messageOf } from '../../platform/errors.js';
import { makeFolderSync } from '../../platform/files.js';
import { Throttle } from '../../platform/throttle.js';
import { isShared, matches } from '../../formats/topics.js';
import { DiskFolder } from '../../log/folder.js';
import { weightOf } from './outbox.js';
import type { Peer, Publish, Subscriptions } from './peer.js';
import { type RetainedLimits, RetainedMessages } from './retained.js';
import type { PersistentSession } from './session.js';
import { type SessionLimits, Sessions } from './sessions.js';
import { type ExpectedSource, Sources } from './sources.js';

export interface Limits extends SessionLimits, RetainedLimits {
  /** For the queue of one source. */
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

/** More than a source's log has, so that the log still has room to take what is queued here. */
const RESTRAINT = 1.25;
const RETRY_MS = 20;
/** A source whose queue is full, and that has been away from it for so long, may have a new session. */
const REPLACED_AFTER_MS = 60_000;
const SWEEP = { ms: 3_600_000, bytes: 2 ** 20 };
const MAX_CACHED_ROUTES = 20_000;
/** For the held QoS 0 messages and wills of clients that have left. */
const MAX_LEFT_BYTES = 16 * 2 ** 20;

/** Who gets the messages of one topic. */
interface Route {
  /** A source reads it. */
  isInput: boolean;
  /** One that has not subscribed yet does. */
  isAwaited: boolean;
  peers: { peer: Peer; qos: number }[];
  sessions: { session: PersistentSession; qos: number }[];
}

/** Stores and forwards each publish, or holds it while a source that reads it could not be sure of getting it. */
export class Router {
  readonly sessions: Sessions;
  private readonly sources: Sources;
  private readonly retained: RetainedMessages;
  private readonly disk: DiskFolder;
  private readonly limits: Limits;
  private readonly peers = new Set<Peer>();
  private readonly held = new Set<Peer>();
  /** The unfinished QoS 2 exchanges of persistent clients that are away, by client id. */
  private readonly unreleased = new Map<string, Peer['unreleased']>();
  private readonly routes = new Map<string, Route>();
  private readonly warnings = new Throttle(systemClock, 1, 60_000);
  private readonly evictions = new Throttle(systemClock, 1, 1_000);
  private readonly stopSweeping: Cancel;
  private bytesSinceSweep = 0;
  private cancelRetry: Cancel | undefined;
  private stopped = false;
  /** Why a publish was last held. */
  private holdCause = '';

  constructor(
    path: string,
    limits: Partial<Limits>,
    private readonly warn: (message: string) => void,
  ) {
    this.limits = { ...LIMITS, ...limits };
    makeFolderSync(path);
    this.disk = new DiskFolder(path, RESTRAINT);
    this.retained = new RetainedMessages(join(path, 'retained'), this.limits, warn);
    this.sessions = new Sessions(join(path, 'sessions'), this.limits, {
      warn,
      onEnded: () => this.routes.clear(),
    });
    this.sources = new Sources(this.sessions, warn);
    this.stopSweeping = every(systemClock, SWEEP.ms, () => this.sessions.enforceLimits());
  }

  /** Why publishers are waiting, if any is. */
  get holdUp(): string | undefined {
    return this.held.size > 0 ? this.holdCause : undefined;
  }

  expect(sources: readonly ExpectedSource[]): void {
    this.sources.expect(sources);
    this.routes.clear();
  }

  /** Lets publishers through to the sources that have subscribed. */
  checkSources(): void {
    if (!this.stopped && this.sources.update()) this.routes.clear();
  }

  connect(peer: Peer): void {
    this.peers.add(peer);
    if (!peer.clean) peer.unreleased = this.unreleased.get(peer.clientId) ?? peer.unreleased;
    this.unreleased.delete(peer.clientId);
    const session = this.sessions.find(peer.clientId);
    if (session && !peer.clean) return this.attach(peer, session);
    // A source that starts afresh ends its old session. What is queued there is kept for its new one.
    if (session?.guarded) this.unbind(session);
    if (session && !session.ofSource) this.sessions.end(session);
  }

  disconnect(peer: Peer): void {
    this.peers.delete(peer);
    if (!peer.clean && peer.unreleased.size > 0) {
      this.unreleased.set(peer.clientId, peer.unreleased);
      if (this.unreleased.size > this.limits.sessions)
        this.unreleased.delete(this.unreleased.keys().next().value!);
    }
    if (peer.session?.peer === peer) peer.session.attach(undefined);
    if (peer.subscriptions.size > 0) this.routes.clear();
    peer.dropUnanswered();
    if (!peer.isHeld) return void this.held.delete(peer);
    const leftBytes = [...this.held].reduce((sum, other) => sum + (other.isGone ? other.waitingBytes : 0), 0);
    if (leftBytes <= MAX_LEFT_BYTES) return;
    this.held.delete(peer);
    this.warnRarely('the embedded broker drops QoS 0 messages of clients that left while they had to wait');
  }

  /** Changes a client's subscriptions. It throws if a persistent session cannot be saved. */
  resubscribe(peer: Peer, change: (subscriptions: Subscriptions) => void): void {
    this.routes.clear();
    if (peer.clean) return change(peer.subscriptions);
    if (peer.isGone) return;
    // A client that only publishes needs nothing on disk.
    if (!peer.session) this.attach(peer, this.sessions.create(peer.clientId));
    const subscriptions = new Map(peer.session!.subscriptions);
    change(subscriptions);
    peer.session!.setSubscriptions(subscriptions);
  }

  replayRetained(peer: Peer, subscriptions: Subscriptions): void {
    if (peer.isGone) return;
    for (const [topic, payload, qos] of this.retained.values()) {
      const granted = Math.min(qos, qosFor(subscriptions, topic));
      const message = { topic, payload, retain: true };
      if (granted === 0) peer.outbox.sendAtMostOnce(message);
      else if (granted > 0 && peer.session) peer.session.push(message);
      else if (granted > 0) peer.outbox.sendAtLeastOnce(message);
    }
  }

  publish(peer: Peer, publish: Publish): void {
    if (this.stopped) return;
    peer.receive(publish);
    if (!this.held.has(peer)) this.drain(peer);
  }

  /** Calls `proceed` once the connected subscribers of a topic have room for more. */
  whenReady(topic: string, proceed: () => void): void {
    const congested = this.routeOf(topic).peers.find(({ peer }) => peer.outbox.isCongested);
    if (congested) congested.peer.outbox.whenReady(proceed);
    else proceed();
  }

  /** Takes no more, and acknowledges all that it has taken, so that no publisher sends that again. */
  async stop(): Promise<void> {
    this.stopped = true;
    this.cancelRetry?.();
    this.stopSweeping();
    await Promise.all([this.retained.flush(), ...this.sessions.all.map(({ queue }) => queue.flush())]);
    for (const peer of this.peers) peer.acknowledge();
  }

  async close(): Promise<void> {
    await Promise.all([this.retained.close(), this.sessions.close()]);
    this.disk.close();
  }

  private attach(peer: Peer, session: PersistentSession): void {
    peer.session = session;
    session.clientId = peer.clientId;
    session.seen = true;
    session.attach(peer);
    this.routes.clear();
  }

  private unbind(session: PersistentSession): void {
    this.sources.unbind(session);
    this.routes.clear();
  }

  private drain(peer: Peer): void {
    peer.offer((publish) => this.take(peer, publish));
    if (!peer.isHeld) return void this.held.delete(peer);
    this.held.add(peer);
    this.cancelRetry ??= systemClock.after(RETRY_MS, () => {
      this.cancelRetry = undefined;
      this.checkSources();
      const line = [...this.held];
      // The first goes to the back, so that one busy publisher cannot take all the room every time.
      this.held.delete(line[0]!);
      for (const waiting of line) this.drain(waiting);
    });
  }

  private take(from: Peer, publish: Publish): boolean {
    const { topic, payload, qos, retain, packetId } = publish;
    const route = this.routeOf(topic);
    if (!this.admits(route, publish)) return false;
    if (retain && this.retained.failing) return this.holdFor('it cannot store retained messages');
    if (qos === 2 && packetId !== 0) {
      // A repeat is answered, and not delivered, once the first copy is on disk.
      const first = from.unreleased.get(packetId);
      if (first) return first.unsynced === 0;
      from.unreleased.set(packetId, publish.commit);
    }

    const awaitSync = (): (() => void) | undefined => {
      if (packetId === 0) return undefined;
      publish.commit.unsynced++;
      return () => --publish.commit.unsynced === 0 && from.acknowledgeSoon();
    };
    const message = { topic, payload };
    if (retain) this.retained.set(topic, payload, qos, awaitSync());
    for (const { session, qos: granted } of route.sessions) {
      if (Math.min(qos, granted) > 0 || (route.isInput && session.guarded)) {
        session.push(message, awaitSync());
        this.bytesSinceSweep += weightOf(message);
      } else session.peer?.outbox.sendAtMostOnce(message);
    }
    for (const { peer, qos: granted } of route.peers) {
      if (Math.min(qos, granted) > 0) peer.outbox.sendAtLeastOnce(message);
      else peer.outbox.sendAtMostOnce(message);
    }
    if (this.bytesSinceSweep > SWEEP.bytes) {
      this.bytesSinceSweep = 0;
      this.sessions.enforceLimits();
    }
    return true;
  }

  /** Whether every session that is owed the message can store it now. */
  private admits({ isInput, isAwaited, sessions }: Route, publish: Publish): boolean {
    if (isAwaited) return this.holdFor('a source has not subscribed');
    return sessions.every(({ session, qos }) => {
      if (isInput && session.guarded)
        return this.hasRoom(session) && this.diskHasRoom(session, weightOf(publish));
      return Math.min(qos, publish.qos) === 0 || this.diskHasRoom(session, 0);
    });
  }

  private hasRoom(source: PersistentSession): boolean {
    const { sourceBytes } = this.limits;
    if (source.queue.bytes < sourceBytes) return true;
    if (!source.peer && systemClock.monotonic() - source.awaySince > REPLACED_AFTER_MS) this.unbind(source);
    this.warnOfWait(`${sourceBytes / 2 ** 20} MB are queued for the source of ${source.filters.join(', ')}`);
    return false;
  }

  /** Only input claims its bytes in advance, so that it leaves room for the results that it leads to. */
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

  private holdFor(cause: string): false {
    this.holdCause = cause;
    return false;
  }

  private warnOfWait(cause: string): void {
    this.holdFor(cause);
    this.warnRarely(`the embedded broker makes publishers wait: ${cause}`);
  }

  private routeOf(topic: string): Route {
    let route = this.routes.get(topic);
    if (route) return route;
    const isInput = this.sources.read(topic);
    route = {
      isInput,
      isAwaited: isInput && this.sources.areAwaitedFor(topic),
      peers: [...this.peers]
        .map((peer) => ({ peer, qos: qosFor(peer.subscriptions, topic) }))
        .filter(({ qos }) => qos >= 0),
      // A source's filter can match more than it reads: `#` leaves out results and control traffic.
      sessions: this.sessions.all
        .filter((session) => session.isActive && (isInput || !session.ofSource))
        .map((session) => ({ session, qos: qosFor(session.subscriptions, topic) }))
        .filter(({ qos }) => qos >= 0),
    };
    if (this.routes.size >= MAX_CACHED_ROUTES) this.routes.clear();
    this.routes.set(topic, route);
    return route;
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
