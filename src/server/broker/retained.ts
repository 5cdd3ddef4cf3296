import { systemClock } from '../../platform/clock.js';
import { Throttle } from '../../platform/throttle.js';
import { quoteTopic } from '../../formats/topics.js';
import { Journal } from './journal.js';

export interface RetainedLimits {
  retainedTopics: number;
  retainedBytes: number;
}

/** An empty payload deletes the topic's message. */
export type Retained = [topic: string, payload: Uint8Array, qos: number];

const SLACK_BYTES = 4 * 2 ** 20;
const sizeOf = (message?: Retained): number =>
  message ? 16 + Buffer.byteLength(message[0]) + message[1].length : 0;

/** The retained messages. They are held in memory, with a changelog that is compacted once it is mostly stale. */
export class RetainedMessages {
  private readonly byTopic = new Map<string, Retained>();
  private bytes = 0;
  private readonly journal: Journal<Retained>;
  private compacting = false;
  private readonly warnings = new Throttle(systemClock, 1, 60_000);

  constructor(
    path: string,
    private readonly limits: RetainedLimits,
    private readonly warn: (message: string) => void,
  ) {
    this.journal = new Journal(path, {
      warn,
      onFailure: (message) => warn(`publishers of retained messages wait, because ${message}`),
    });
    const { log } = this.journal;
    for (let batch = log.read(log.start); batch; batch = log.read(batch.first + batch.records.length)) {
      for (const message of batch.records) this.apply(message);
    }
  }

  get failing(): boolean {
    return this.journal.failing;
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
    this.journal.append(message, sizeOf(message), onSynced);
    if (!this.compacting && this.journal.log.bytes > 3 * this.bytes + SLACK_BYTES) this.compact();
  }

  flush(): Promise<boolean> {
    return this.journal.flush();
  }

  close(): Promise<void> {
    return this.journal.close();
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
    const { journal } = this;
    const start = journal.position;
    this.compacting = true;
    for (const message of this.byTopic.values()) journal.append(message, sizeOf(message));
    // No message has the empty topic, so this record changes nothing. It marks the end of the copy.
    journal.append(['', new Uint8Array(), 0], 0, () => {
      this.compacting = false;
      try {
        journal.log.trim(start);
      } catch {
        // The next compaction trims the log.
      }
    });
  }
}
