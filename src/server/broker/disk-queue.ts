import { type Cancel, oncePerTurn, systemClock } from '../../platform/clock.js';
import { messageOf } from '../../platform/errors.js';
import type { Batch } from '../../log/segment.js';
import { encodePublish, type Publication } from '../../transport/mqtt/packets.js';
import { Journal } from './journal.js';

/** How much may be sent and not yet acknowledged. The window is wide, since a source acknowledges only after a sync. */
export const MAX_IN_FLIGHT = { messages: 8_192, bytes: 16 * 2 ** 20 };

/** How soon the acknowledged position is saved, unless a PINGREQ causes that earlier. */
const SAVE_AFTER_MS = 50;

/** The packet id is stored, so that a redelivery has the same id as the first delivery. */
type StoredMessage = [packetId: number, topic: string, payload: Uint8Array | string, retain: boolean];

const publicationOf = ([, topic, payload, retain]: StoredMessage): Publication => ({
  topic,
  payload,
  retain,
});

interface Receiver {
  send(packets: Buffer[]): void;
}

/** A persistent session's QoS 1 messages. A message is sent once it is written, without waiting for the sync. */
export class DiskQueue extends Journal<StoredMessage> {
  private receiver: Receiver | undefined;
  /** The messages that are sent and not yet acknowledged, by packet id, oldest first. */
  private readonly inFlight = new Map<number, { position: number; bytes: number }>();
  private inFlightBytes = 0;
  /** The position of the next message to send. */
  private next: number;
  /** Messages before this position may have been sent already, so they carry the DUP flag. */
  private sentEnd: number;
  private batch: Batch<StoredMessage> | undefined;
  private cancelSave: Cancel | undefined;
  private readonly sendSoon = oncePerTurn(systemClock, () => this.send());

  constructor(path: string, warn: (message: string) => void) {
    super(path, warn);
    const { log } = this;
    this.next = Math.max(log.released, log.start);
    this.sentEnd = log.end;
    // After a power cut the saved position can lie past the end, where new messages are about to go.
    log.released = this.next;
  }

  /** How many messages are not yet acknowledged. */
  get length(): number {
    return this.position - this.firstUnacknowledged;
  }

  get bytes(): number {
    return this.length === 0 ? 0 : this.log.bytes;
  }

  push({ topic, payload, retain = false }: Publication, idOffset: number, onSynced?: () => void): void {
    const packetId = ((this.position + idOffset) % 0xffff) + 1;
    this.append([packetId, topic, payload, retain], payload.length, onSynced);
  }

  /** The messages that are not yet acknowledged. */
  *backlog(): Generator<Publication> {
    this.writePending();
    for (const record of this.log.recordsFrom(this.firstUnacknowledged)) yield publicationOf(record);
    yield* this.pending.map(publicationOf);
  }

  /** Drops the oldest segment's messages, unless they are being delivered. Returns whether it did. */
  dropOldest(): boolean {
    const { nextStart } = this.log;
    if (this.receiver || nextStart === undefined || nextStart <= this.next) return false;
    this.next = nextStart;
    return this.savePosition();
  }

  /** Sends to `receiver` from now on, beginning with the messages that the previous receiver did not acknowledge. */
  attach(receiver: Receiver | undefined): void {
    this.next = this.firstUnacknowledged;
    this.inFlight.clear();
    this.inFlightBytes = 0;
    this.batch = undefined;
    this.receiver = receiver;
    this.sendSoon();
  }

  acknowledge(packetId: number): void {
    const sent = this.inFlight.get(packetId);
    if (!sent) return;
    this.inFlight.delete(packetId);
    this.inFlightBytes -= sent.bytes;
    if (this.next < this.log.end) this.sendSoon();
    this.cancelSave ??= systemClock.after(SAVE_AFTER_MS, () => this.savePosition());
  }

  /** Saves the acknowledged position, without a sync, and trims the log. Returns false on failure. */
  savePosition(): boolean {
    this.cancelSave?.();
    this.cancelSave = undefined;
    if (this.closed) return true;
    try {
      const position = this.firstUnacknowledged;
      this.log.releaseLazily(position);
      this.log.trim(position);
      return true;
    } catch (error) {
      this.warn(`cannot note what a subscriber has acknowledged: ${messageOf(error)}`);
      return false;
    }
  }

  override close(): Promise<void> {
    this.savePosition();
    return super.close();
  }

  protected override onWritten(): void {
    this.send();
    super.onWritten();
  }

  protected onFailure(error: unknown, wasFailing: boolean): void {
    if (!wasFailing) this.warn(`the embedded broker makes publishers wait: ${messageOf(error)}`);
  }

  private get firstUnacknowledged(): number {
    return this.inFlight.values().next().value?.position ?? this.next;
  }

  private send(): void {
    if (!this.receiver || this.closed) return;
    const packets: Buffer[] = [];
    while (this.inFlight.size < MAX_IN_FLIGHT.messages && this.inFlightBytes < MAX_IN_FLIGHT.bytes) {
      const record = this.peek();
      if (!record || this.inFlight.has(record[0])) break;
      const packet = encodePublish(publicationOf(record), record[0], 4, this.next < this.sentEnd);
      packets.push(packet);
      this.inFlight.set(record[0], { position: this.next++, bytes: packet.length });
      this.inFlightBytes += packet.length;
    }
    this.sentEnd = Math.max(this.sentEnd, this.next);
    if (packets.length > 0) this.receiver.send(packets);
  }

  private peek(): StoredMessage | undefined {
    if (!this.batch || this.next >= this.batch.first + this.batch.records.length) {
      this.batch = this.log.read(this.next);
      if (!this.batch) return undefined;
      // The log skips damaged records, and reports them.
      this.next = Math.max(this.next, this.batch.first);
    }
    return this.batch.records[this.next - this.batch.first];
  }
}
