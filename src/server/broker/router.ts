import { join } from 'node:path';
import { type Cancel, every, systemClock } from '../../platform/clock.js';
import { ensure } from '../../platform/collections.js';
import { messageOf } from '../../platform/errors.js';
import { makeFolderSync } from '../../platform/files.js';
import { Throttle } from '../../platform/throttle.js';
import { isShared, matches } from '../../formats/topics.js';
import { DiskFolder } from '../../log/folder.js';
import type { HealthProblem } from '../../protocol/status.js';
import { parseSourceMarker } from '../../transport/mqtt/source-marker.js';
import type { Client, Publish, Subscriptions } from './client.js';
import { MAX_IN_FLIGHT } from './disk-queue.js';
import { type OtherBroker, RETAINED, SESSIONS, takeRetained, unmergedRetained } from './handover.js';
import { memorySizeOf } from './memory-queue.js';
import { type RetainedLimits, RetainedMessages } from './retained.js';
import type { PersistentSession } from './session.js';
import { type SessionLimits, SessionStore } from './session-store.js';
import { JobSources } from './sources.js';

export interface Limits extends SessionLimits, RetainedLimits {
  /** A source's queue may be as large as its log, or this large if that is more. */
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
/** One node's copy of a source is given up if its queue is full, and it has been disconnected this long. */
const GONE_AFTER_MS = 60_000;
const LIMIT_CHECK = { ms: 3_600_000, bytes: 2 ** 20 };
const MAX_CACHED_TOPICS = 20_000;
/** The limit on the held QoS 0 messages and wills of clients that have disconnected. */
const MAX_DISCONNECTED_BYTES = 16 * 2 ** 20;

/** Who gets the messages of one topic. */
interface Recipients {
  /** A job with a source that reads the topic, and that publishers must wait for. */
  awaitedJob: string | undefined;
  clients: { client: Client; qos: number }[];
  sessions: { session: PersistentSession; qos: number }[];
}

/** Stores and forwards each publish, or holds it while it cannot be stored for a source that reads it. */
export class Router {
  readonly sessions: SessionStore;
  private readonly jobs = new Map<string, JobSources>();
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
  /** Why each held client's first publish was last refused. */
  private readonly holdReasons = new WeakMap<Client, string>();
  private latestReason = '';

  /** `job` is the one whose folder holds `path`, if any. */
  constructor(
    private readonly path: string,
    job: string | undefined,
    limits: Partial<Limits>,
    private readonly warn: (message: string) => void,
  ) {
    this.limits = { ...LIMITS, ...limits };
    makeFolderSync(path);
    this.disk = new DiskFolder(path, HEADROOM_FACTOR);
    this.retained = new RetainedMessages(join(path, RETAINED), this.limits, warn);
    const onChange = (): void => this.recipientsCache.clear();
    this.sessions = new SessionStore(join(path, SESSIONS), job, this.limits, warn, onChange);
    this.cancelLimitChecks = every(systemClock, LIMIT_CHECK.ms, () => this.sessions.enforceLimits());
  }

  /** Takes the sessions and retained messages of brokers that are not running. */
  async takeOver(others: readonly OtherBroker[]): Promise<void> {
    for (const other of others) this.sessions.takeOver(other);
    const logs = others.flatMap(({ folder }) => takeRetained(folder, this.path));
    for (const log of logs) await this.retained.merge(log);
  }

  /** Finishes a `takeOver` that a crash has cut short. */
  async recover(): Promise<void> {
    for (const log of unmergedRetained(this.path)) await this.retained.merge(log);
  }

  /** Why publishers are waiting, if any is. One that waits only with other jobs' input is left out. */
  whyPublishersWait(job: string): string | undefined {
    const concerns = (topic: string): boolean =>
      !!this.jobs.get(job)?.reads(topic) ||
      !(
        this.recipientsOf(topic).awaitedJob ||
        this.recipientsOf(topic).sessions.some(({ session }) => session.owner)
      );
    const client = [...this.held].find(({ heldTopics }) => [...heldTopics].some(concerns));
    return client && this.holdReasons.get(client);
  }

  /** For a job that is stopped: says so if one of its queues is over half full, and will make publishers wait. */
  queueProblem(job: string): HealthProblem | undefined {
    const fullness = (source: PersistentSession): number => source.queue.bytes / this.maxBytesOf(source);
    const [source] = this.sessions.all
      .filter(({ owner, isActive }) => isActive && owner?.job === job && owner.log?.whenFull !== 'dropOldest')
      .sort((a, b) => fullness(b) - fullness(a));
    if (!source || fullness(source) < 1 / 2) return undefined;
    const isFull = fullness(source) >= 1;
    const when = isFull ? 'makes publishers wait:' : 'will make publishers wait once';
    const message = `the embedded broker ${when} ${this.describeFull(source)}`;
    const since = Math.round(systemClock.now() - (systemClock.monotonic() - source.awaySince));
    return { kind: 'publishers-held', severity: isFull ? 'failing' : 'degraded', since, message };
  }

  /** Calls `change` on a job's sources, and routes the messages that follow by the result. */
  changeSources<T>(job: string, change: (sources: JobSources) => T): T {
    this.recipientsCache.clear();
    return change(ensure(this.jobs, job, () => new JobSources(job, this.sessions, this.warn)));
  }

  /** Lets publishers through to the sources that have subscribed. */
  checkSources(jobs = [...this.jobs.keys()]): void {
    for (const job of jobs) if (!this.stopped && this.jobs.get(job)?.update()) this.recipientsCache.clear();
  }

  connect(client: Client): void {
    this.clients.add(client);
    if (!client.clean)
      client.awaitingPubrel = this.awaitingPubrel.get(client.clientId) ?? client.awaitingPubrel;
    this.awaitingPubrel.delete(client.clientId);
    const session = this.sessions.find(client.clientId);
    if (session && !client.clean) return this.attach(client, session);
    // A source that starts afresh connects cleanly to end its old session. The queue is kept for its new session.
    if (session && !session.owner) this.sessions.end(session);
  }

  disconnect(client: Client): void {
    this.clients.delete(client);
    if (!client.clean && client.awaitingPubrel.size > 0) {
      this.awaitingPubrel.set(client.clientId, client.awaitingPubrel);
      if (this.awaitingPubrel.size > this.limits.sessions)
        this.awaitingPubrel.delete(this.awaitingPubrel.keys().next().value!);
    }
    if (client.session?.client === client) client.session.attach(undefined);
    if (client.session || client.subscriptions.size > 0) this.recipientsCache.clear();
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
    const session = client.session!;
    const subscriptions = new Map(session.subscriptions);
    change(subscriptions);
    for (const filter of subscriptions.keys()) {
      const name = parseSourceMarker(filter);
      if (!name) continue;
      subscriptions.delete(filter);
      this.jobs.get(name.job)?.claim(session, name);
    }
    session.setSubscriptions(subscriptions);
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
    session.attach(client);
    this.recipientsCache.clear();
  }

  private drain(client: Client): void {
    client.offer((publish) => this.take(client, publish));
    if (!client.isHeld) return void this.held.delete(client);
    this.held.add(client);
    this.holdReasons.set(client, this.latestReason);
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
      if (Math.min(qos, granted) > 0 || session.owner) {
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
  private admits({ awaitedJob, sessions }: Recipients, publish: Publish): boolean {
    if (awaitedJob) return this.holdFor(`a source of "${awaitedJob}" has not subscribed`);
    return sessions.every(({ session, qos }) => {
      if (session.owner)
        return (
          this.hasRoom(session) && this.diskHasRoom(session, memorySizeOf(publish)) && this.canDrain(session)
        );
      return Math.min(qos, publish.qos) === 0 || this.diskHasRoom(session, 0);
    });
  }

  /** A source's queue stands in for its log while the source is away, so it follows the log's settings. */
  private hasRoom(source: PersistentSession): boolean {
    const { owner, queue, client, awaySince } = source;
    const maxBytes = this.maxBytesOf(source);
    if (queue.bytes < maxBytes / 2) return true;
    if (owner!.log?.whenFull === 'dropOldest') {
      while (queue.bytes >= maxBytes && queue.dropOldest())
        this.warnRarely(
          `the embedded broker drops the oldest of the ${inMb(maxBytes)} queued for ${describe(source)}`,
        );
    } else if (!client && queue.bytes < maxBytes) {
      this.warnRarely(`publishers will have to wait once ${this.describeFull(source)}`);
    }
    if (queue.bytes < maxBytes) return true;

    const sources = this.jobs.get(owner!.job);
    if (!client && systemClock.monotonic() - awaySince > GONE_AFTER_MS && sources?.hasLiveCopy(source))
      this.changeSources(sources.job, () => sources.retire(source));
    this.warnOfWait(this.describeFull(source));
    return false;
  }

  private maxBytesOf({ owner }: PersistentSession): number {
    return Math.max(this.limits.sourceBytes, owner!.log?.maxBytes ?? 0);
  }

  private describeFull(source: PersistentSession): string {
    return `${inMb(this.maxBytesOf(source))} are queued for ${describe(source)}${remedyFor(source)}`;
  }

  /** Input claims its bytes in advance and other messages claim none, so a filling disk stops input before results. */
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
    this.warnOfWait(`its disk has no room to queue more for ${describe(source)}${remedyFor(source)}`);
    return false;
  }

  private holdFor(cause: string): false {
    this.latestReason = cause;
    return false;
  }

  private warnOfWait(cause: string): void {
    this.holdFor(cause);
    this.warnRarely(`the embedded broker makes publishers wait: ${cause}`);
  }

  private recipientsOf(topic: string): Recipients {
    let recipients = this.recipientsCache.get(topic);
    if (recipients) return recipients;
    const jobs = [...this.jobs.values()];
    const readers = jobs.filter((job) => job.isReading(topic));
    recipients = {
      awaitedJob: jobs.find((job) =>
        job.awaitedFor(
          topic,
          readers.some((reader) => reader !== job),
        ),
      )?.job,
      clients: [...this.clients]
        .map((client) => ({ client, qos: qosFor(client.subscriptions, topic) }))
        .filter(({ qos }) => qos >= 0),
      sessions: this.sessions.all
        .filter((session) => session.accepts(topic))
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

const describe = ({ owner, filters }: PersistentSession): string =>
  `the source of ${filters.join(', ')} in "${owner!.job}"`;

const inMb = (bytes: number): string => `${Math.round(bytes / 2 ** 20)} MB`;

const remedyFor = ({ client }: PersistentSession): string =>
  client ? '' : ': start or remove that topology';

/** The highest QoS among the subscriptions that match, or -1. This broker delivers nothing to shared subscriptions. */
function qosFor(subscriptions: Subscriptions, topic: string): number {
  let highest = -1;
  for (const [filter, qos] of subscriptions)
    if (qos > highest && !isShared(filter) && matches(filter, topic)) highest = qos;
  return highest;
}
