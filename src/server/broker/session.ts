import { systemClock } from '../../platform/clock.js';
import type { Publication } from '../../transport/mqtt/packets.js';
import type { JournalEvents } from './journal.js';
import type { Peer, Subscriptions } from './peer.js';
import { DiskQueue, WINDOW } from './queue.js';
import { readSessionFile, writeSessionFile } from './session-file.js';

/** The subscriptions and the queue of a client that connects without the clean flag. Both are on disk. */
export class PersistentSession {
  /** `undefined` if its file was damaged, until the client comes back. */
  clientId: string | undefined;
  subscriptions: Subscriptions;
  readonly queue: DiskQueue;
  /** It is known to have been the session of one of this topology's sources. */
  ofSource: boolean;
  /** It serves a source of the running version of the topology, so it is never ended: publishers wait for it. */
  guarded = false;
  /** Its client has connected since this version of the topology was deployed. */
  seen = false;
  /** It was made since this version of the topology was deployed. */
  isNew = false;
  peer: Peer | undefined;
  awaySince = systemClock.monotonic();
  private readonly idOffset: number;
  private saved = false;

  constructor(
    readonly path: string,
    events: JournalEvents,
  ) {
    const record = readSessionFile(path);
    this.clientId = record?.clientId;
    this.subscriptions = new Map(record?.subscriptions);
    this.ofSource = record?.ofSource ?? false;
    // A power cut can take messages that were sent before their sync. Their ids must not go to new ones.
    this.idOffset = record ? (record.idOffset + WINDOW.messages) % 0xffff : 0;
    this.queue = new DiskQueue(path, events);
  }

  get filters(): string[] {
    return [...this.subscriptions.keys()];
  }

  /** Whether new messages are queued for it. They are not for a source that may have been replaced or removed. */
  get isActive(): boolean {
    return this.seen || !this.ofSource;
  }

  attach(peer: Peer | undefined): void {
    this.peer = peer;
    this.awaySince = systemClock.monotonic();
    this.queue.attach(peer);
  }

  push(message: Publication, onSynced?: () => void): void {
    try {
      if (!this.saved) this.save();
    } catch {
      // The disk is failing, and the queue is about to report that.
    }
    this.queue.push(message, this.idOffset, onSynced);
  }

  /** Takes effect only if it could be saved. */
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
