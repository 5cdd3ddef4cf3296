// A persistent session's folder holds the log of its queue, and a session file.
//   format 1: crc32 of the rest (4) | version (1) | JSON
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import type { LogLimits } from '../../api/graph.js';
import { matches } from '../../formats/topics.js';
import { systemClock } from '../../platform/clock.js';
import { FreshetError } from '../../platform/errors.js';
import { replaceFileSync } from '../../platform/files.js';
import type { Publication } from '../../transport/mqtt/packets.js';
import type { SourceName } from '../../transport/mqtt/source-marker.js';
import type { Client, Subscriptions } from './client.js';
import { DiskQueue, MAX_IN_FLIGHT } from './disk-queue.js';
import { type SourceTopics, takes } from './source-topics.js';

const FILE = 'session';
const FORMAT = 1;

/** The source that a session belongs to. If it has only a `job`, the source is gone, or has yet to name itself. */
export interface SessionOwner extends Partial<SourceName> {
  job: string;
  topics?: SourceTopics;
  log?: LogLimits;
}

/** The JSON in the session file. The field names are part of the stored format. */
interface SessionRecord {
  clientId: string;
  subscriptions: [filter: string, qos: number][];
  idOffset: number;
  ofSource: boolean;
  /** If a source's session has none, it belongs to the job whose folder holds it. */
  owner?: SessionOwner;
}

/** The subscriptions and the queue of a client that connects without the clean flag. Both are on disk. */
export class PersistentSession {
  /** `undefined` if the session file was damaged, until the client reconnects. */
  clientId: string | undefined;
  subscriptions: Subscriptions;
  readonly queue: DiskQueue;
  /** A session with an owner is never ended for being over a limit. Publishers wait instead. */
  owner: SessionOwner | undefined;
  client: Client | undefined;
  awaySince = systemClock.monotonic();
  /** Added to a new message's position to give its packet id. */
  private readonly idOffset: number;
  private saved = false;

  constructor(
    readonly path: string,
    job: string | undefined,
    warn: (message: string) => void,
  ) {
    const record = readSessionFile(path);
    this.clientId = record?.clientId;
    this.subscriptions = new Map(record?.subscriptions);
    this.owner = record && ownerIn(record, job);
    // A power cut can lose messages that were sent before their sync. New messages must not reuse their packet ids.
    this.idOffset = record ? (record.idOffset + MAX_IN_FLIGHT.messages) % 0xffff : 0;
    this.queue = new DiskQueue(path, warn);
  }

  get filters(): string[] {
    return [...this.subscriptions.keys()];
  }

  /** Whether new messages are queued while the client is away. */
  get isActive(): boolean {
    return !this.owner || !!this.owner.topics;
  }

  isSubscribedTo(topic: string): boolean {
    return this.filters.some((filter) => matches(filter, topic));
  }

  /** Whether a message that the subscriptions match is queued. */
  accepts(topic: string): boolean {
    return this.owner?.topics ? takes(this.owner.topics, topic) : this.isActive || !!this.client;
  }

  /** Throws if the change cannot be saved. It is then saved with the next message. */
  setOwner(owner: SessionOwner): void {
    if (JSON.stringify(owner) === JSON.stringify(this.owner)) return;
    this.owner = owner;
    this.saved = false;
    this.save();
  }

  attach(client: Client | undefined): void {
    this.client = client;
    this.awaySince = systemClock.monotonic();
    this.queue.attach(client);
  }

  push(message: Publication, onSynced?: () => void): void {
    try {
      if (!this.saved) this.save();
    } catch {
      // The disk is failing, and the queue is about to report that.
    }
    this.queue.push(message, this.idOffset, onSynced);
  }

  /** Throws, and changes nothing, if the subscriptions cannot be saved. */
  setSubscriptions(subscriptions: Subscriptions): void {
    const unchanged = JSON.stringify([...subscriptions]) === JSON.stringify([...this.subscriptions]);
    if (unchanged) return;
    this.save(subscriptions);
    this.subscriptions = subscriptions;
  }

  save(subscriptions = this.subscriptions): void {
    const { clientId = '', idOffset, owner } = this;
    writeSessionFile(this.path, {
      clientId,
      subscriptions: [...subscriptions],
      idOffset,
      ofSource: !!owner,
      owner,
    });
    this.saved = true;
  }
}

/** `job` is the one whose folder holds the session, if any. */
export const ownerIn = (
  { ofSource, owner }: SessionRecord,
  job: string | undefined,
): SessionOwner | undefined => (ofSource && job !== undefined ? { ...owner, job } : owner);

/** Returns `undefined` if the file is missing or damaged. */
export function readSessionFile(folder: string): SessionRecord | undefined {
  if (!existsSync(join(folder, FILE))) return undefined;
  const bytes = readFileSync(join(folder, FILE));
  if (bytes.length < 5 || bytes.readUInt32LE() !== crc32(bytes.subarray(4))) return undefined;
  if (bytes[4] !== FORMAT)
    throw new FreshetError(`${folder} has session format ${bytes[4]}, which needs a newer Freshet`);
  return JSON.parse(bytes.toString('utf8', 5)) as SessionRecord;
}

export function writeSessionFile(folder: string, record: SessionRecord): void {
  const bytes = Buffer.concat([Buffer.alloc(5, FORMAT), Buffer.from(JSON.stringify(record))]);
  bytes.writeUInt32LE(crc32(bytes.subarray(4)));
  replaceFileSync(join(folder, FILE), bytes);
}
