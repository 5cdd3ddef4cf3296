import { randomUUID } from 'node:crypto';
import { mqtt, type BrokerSettings } from 'freshet';
import { clientIdFor } from './own-broker.js';
import type { SessionNote } from './session-note.js';

const TOPIC = '$SYS/broker/publish/messages/dropped';
/** Mosquitto updates the count every 10 s, so it can take this long to show a drop. */
const LAG_MS = 25_000;
/** The count is retained, so a broker that has not sent it by now has none. */
const ANSWER_MS = 15_000;

/**
 * Watches Mosquitto's count of dropped messages. That is for the whole broker, so a rise is reported only if the
 * source may have been behind at the time. It has a connection of its own, since some brokers hang up on the topic.
 */
export class DropCounter {
  private readonly subscriber: mqtt.Subscriber;
  private readonly giveUp = setTimeout(() => void this.subscriber.close(), ANSWER_MS).unref();
  private count: number | undefined;
  private exposedUntil = Infinity;

  constructor(
    broker: BrokerSettings,
    private readonly note: SessionNote,
    private readonly onLoss: () => void,
  ) {
    this.count = note.content.dropped;
    this.subscriber = new mqtt.Subscriber(broker, {
      clientId: mqtt.clientIdOn(broker, clientIdFor(randomUUID())),
      filters: [TOPIC],
      log() {},
      onFatal: () => void this.subscriber.close(),
      onSubscribed() {},
      onSession: (session) => (message) => {
        if (message.packetId) session.acknowledge([message.packetId]);
        this.onCount(Number(Buffer.from(message.payload).toString()));
      },
    });
  }

  /** Whether the broker's queue for the source can be growing. */
  setExposed(exposed: boolean): void {
    this.exposedUntil = exposed ? Infinity : performance.now() + (this.count === undefined ? 0 : LAG_MS);
  }

  close(): Promise<void> {
    clearTimeout(this.giveUp);
    this.note.update({ dropped: this.count });
    return this.subscriber.close();
  }

  private onCount(count: number): void {
    if (!Number.isInteger(count)) return;
    clearTimeout(this.giveUp);
    const before = this.count;
    this.count = count;
    // A count that has fallen began again at a restart of the broker.
    const hasRisen = before !== undefined && count > (count < before ? 0 : before);
    if (hasRisen && performance.now() < this.exposedUntil) this.onLoss();
    if (before === undefined) this.note.update({ dropped: count });
  }
}
