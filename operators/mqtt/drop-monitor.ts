import { randomUUID } from 'node:crypto';
import { mqtt, type BrokerSettings } from 'freshet';
import { clientIdFor } from './broker-options.js';
import type { SessionMetadata } from './session-metadata.js';

const TOPIC = '$SYS/broker/publish/messages/dropped';
/** Mosquitto updates the count every 10 s, so it can take this long to show a drop. */
const LAG_MS = 25_000;
/** The count is retained, so a broker that has not sent it by now has none. */
const ANSWER_MS = 15_000;

/**
 * Watches Mosquitto's count of dropped messages. The count is for the whole broker, so a rise is reported only if the
 * source may have been behind at the time. The monitor has its own connection, since some brokers disconnect a client
 * that subscribes to this topic.
 */
export class DropMonitor {
  private readonly subscriber: mqtt.Subscriber;
  private readonly giveUp = setTimeout(() => void this.subscriber.close(), ANSWER_MS).unref();
  private count: number | undefined;
  private atRiskUntil = Infinity;
  private roseAt = -Infinity;

  constructor(
    broker: BrokerSettings,
    private readonly metadata: SessionMetadata,
    private readonly onLoss: () => void,
  ) {
    this.count = metadata.content.dropped;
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

  /** Sets whether the broker's queue for the source may be growing. */
  setAtRisk(atRisk: boolean): void {
    if (atRisk) this.atRiskUntil = Infinity;
    else if (this.atRiskUntil === Infinity)
      this.atRiskUntil = performance.now() + (this.count === undefined ? 0 : LAG_MS);
  }

  /** Notes that the broker's queue for the source may have been full just now. */
  onOverflow(): void {
    const now = performance.now();
    this.atRiskUntil = Math.max(this.atRiskUntil, now + LAG_MS);
    if (now - this.roseAt < LAG_MS) this.onLoss();
  }

  close(): Promise<void> {
    clearTimeout(this.giveUp);
    this.metadata.update({ dropped: this.count });
    return this.subscriber.close();
  }

  private onCount(count: number): void {
    if (!Number.isInteger(count)) return;
    clearTimeout(this.giveUp);
    const before = this.count;
    this.count = count;
    // A count that has fallen was reset by a restart of the broker.
    const hasRisen = before !== undefined && count > (count < before ? 0 : before);
    if (hasRisen) this.roseAt = performance.now();
    if (hasRisen && performance.now() < this.atRiskUntil) this.onLoss();
    if (before === undefined) this.metadata.update({ dropped: count });
  }
}
