// A persistent session's folder holds the log of its queue, and a session file.
//   format 1: crc32 of the rest (4) | version (1) | JSON
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { systemClock } from '../../platform/clock.js';
import { FreshetError } from '../../platform/errors.js';
import { replaceFileSync } from '../../platform/files.js';
import type { Publication } from '../../transport/mqtt/packets.js';
import type { Client, Subscriptions } from './client.js';
import { DiskQueue, MAX_IN_FLIGHT } from './disk-queue.js';

const FILE = 'session';
const FORMAT = 1;

/** The JSON in the session file. The field names are part of the stored format. */
interface SessionRecord {
  clientId: string;
  subscriptions: [filter: string, qos: number][];
  idOffset: number;
  ofSource: boolean;
}

/** The subscriptions and the queue of a client that connects without the clean flag. Both are on disk. */
export class PersistentSession {
  /** `undefined` if the session file was damaged, until the client reconnects. */
  clientId: string | undefined;
  subscriptions: Subscriptions;
  readonly queue: DiskQueue;
  /** Whether one of the topology's sources has ever used this session. */
  ofSource: boolean;
  /** Whether a source of the running version uses this session. No limit then ends it: publishers wait. */
  servesSource = false;
  /** Whether the client has connected since this version of the topology was deployed. */
  hasConnected = false;
  /** Whether the session was created since this version of the topology was deployed. */
  isNew = false;
  client: Client | undefined;
  awaySince = systemClock.monotonic();
  /** Added to a new message's position to give its packet id. */
  private readonly idOffset: number;
  private saved = false;

  constructor(
    readonly path: string,
    warn: (message: string) => void,
  ) {
    const record = readSessionFile(path);
    this.clientId = record?.clientId;
    this.subscriptions = new Map(record?.subscriptions);
    this.ofSource = record?.ofSource ?? false;
    // A power cut can lose messages that were sent before their sync. New messages must not reuse their packet ids.
    this.idOffset = record ? (record.idOffset + MAX_IN_FLIGHT.messages) % 0xffff : 0;
    this.queue = new DiskQueue(path, warn);
  }

  get filters(): string[] {
    return [...this.subscriptions.keys()];
  }

  /** Whether new messages are queued. A source that has not reconnected gets none, since it may be gone. */
  get isActive(): boolean {
    return this.hasConnected || !this.ofSource;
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
    const { clientId = '', idOffset, ofSource } = this;
    writeSessionFile(this.path, { clientId, subscriptions: [...subscriptions], idOffset, ofSource });
    this.saved = true;
  }
}

/** Returns `undefined` if the file is missing or damaged. */
function readSessionFile(folder: string): SessionRecord | undefined {
  if (!existsSync(join(folder, FILE))) return undefined;
  const bytes = readFileSync(join(folder, FILE));
  if (bytes.length < 5 || bytes.readUInt32LE() !== crc32(bytes.subarray(4))) return undefined;
  if (bytes[4] !== FORMAT)
    throw new FreshetError(`${folder} has session format ${bytes[4]}, which needs a newer Freshet`);
  return JSON.parse(bytes.toString('utf8', 5)) as SessionRecord;
}

function writeSessionFile(folder: string, record: SessionRecord): void {
  const bytes = Buffer.concat([Buffer.alloc(5, FORMAT), Buffer.from(JSON.stringify(record))]);
  bytes.writeUInt32LE(crc32(bytes.subarray(4)));
  replaceFileSync(join(folder, FILE), bytes);
}
