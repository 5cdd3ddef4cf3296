import { rm } from 'node:fs/promises';
import { basename, dirname } from 'node:path';
import { systemClock } from '../../platform/clock.js';
import { messageOf } from '../../platform/errors.js';
import { DRAFT_PREFIX } from '../../platform/files.js';
import { Throttle } from '../../platform/throttle.js';
import { quoteTopic } from '../../formats/topics.js';
import { moveInto } from './handover.js';
import { Journal } from './journal.js';

export interface RetainedLimits {
  retainedTopics: number;
  retainedBytes: number;
}

/** An empty payload deletes the topic's message. */
type Retained = [topic: string, payload: Uint8Array, qos: number];

const SLACK_BYTES = 4 * 2 ** 20;
const sizeOf = (message?: Retained): number =>
  message ? 16 + Buffer.byteLength(message[0]) + message[1].length : 0;

/** The retained messages. They are held in memory, with a changelog that is compacted once it is mostly stale. */
export class RetainedMessages extends Journal<Retained> {
  private readonly byTopic = new Map<string, Retained>();
  private bytes = 0;
  private compacting = false;
  private readonly warnings = new Throttle(systemClock, 1, 60_000);

  constructor(
    path: string,
    private readonly limits: RetainedLimits,
    warn: (message: string) => void,
  ) {
    super(path, warn);
    const { log } = this;
    for (let batch = log.read(log.start); batch; batch = log.read(batch.first + batch.records.length)) {
      for (const message of batch.records) this.apply(message);
    }
  }

  values(): Iterable<Retained> {
    return this.byTopic.values();
  }

  set(topic: string, payload: Uint8Array, qos: number, onSynced?: () => void): void {
    // The payload is copied, since it is a view that would keep a larger buffer alive.
    let message: Retained = [topic, new Uint8Array(payload), qos];
    if (payload.length > 0 && !this.fits(message)) {
      this.warnOfLimit(topic);
      // The topic's previous message is out of date, so it is deleted.
      message = [topic, new Uint8Array(), qos];
    }
    this.apply(message);
    this.append(message, sizeOf(message), onSynced);
    if (!this.compacting && this.log.bytes > 3 * this.bytes + SLACK_BYTES) this.compact();
  }

  /** Adds the messages in the log at `path`, for the topics that have none here, and then deletes that log. */
  async merge(path: string): Promise<void> {
    const other = new RetainedMessages(path, this.limits, this.warn);
    for (const message of other.values()) if (!this.byTopic.has(message[0])) this.set(...message);
    await other.close();
    if (!(await this.flush())) return;
    // Half a log could bring back a deleted message, so the folder is renamed before it is deleted.
    const renamed = moveInto(dirname(path), path, DRAFT_PREFIX + basename(path))!;
    await rm(renamed, { recursive: true, force: true });
  }

  protected onFailure(error: unknown, wasFailing: boolean): void {
    if (!wasFailing) this.warn(`publishers of retained messages wait, because ${messageOf(error)}`);
  }

  private fits(message: Retained): boolean {
    const old = this.byTopic.get(message[0]);
    if (!old && this.byTopic.size >= this.limits.retainedTopics) return false;
    return this.bytes - sizeOf(old) + sizeOf(message) <= this.limits.retainedBytes;
  }

  private warnOfLimit(topic: string): void {
    if (!this.warnings.admits()) return;
    const { retainedTopics, retainedBytes } = this.limits;
    this.warn(
      `the embedded broker retains ${retainedTopics} topics or ${retainedBytes / 2 ** 20} MB at most, ` +
        `so the message on ${quoteTopic(topic)} is delivered but not retained`,
    );
  }

  private apply(message: Retained): void {
    const [topic, payload] = message;
    this.bytes -= sizeOf(this.byTopic.get(topic));
    if (payload.length === 0) return void this.byTopic.delete(topic);
    this.byTopic.set(topic, message);
    this.bytes += sizeOf(message);
  }

  private compact(): void {
    const start = this.position;
    this.compacting = true;
    for (const message of this.byTopic.values()) this.append(message, sizeOf(message));
    // No message has the empty topic, so this record changes nothing. It marks the end of the copy.
    this.append(['', new Uint8Array(), 0], 0, () => {
      this.compacting = false;
      try {
        this.log.trim(start);
      } catch {
        // The next compaction trims the log.
      }
    });
  }
}
