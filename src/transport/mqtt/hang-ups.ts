import { systemClock } from '../../platform/clock.js';
import { PoisonRecordSearch, type SearchPolicy } from '../../platform/poison-record-search.js';

/** One hang-up is most likely chance. After a second, the messages that were in flight are sent one at a time. */
const POLICY: SearchPolicy = {
  failuresToNarrow: 2,
  maxLimit: 1,
  factor: 2,
  successesToWiden: (inFlight) => inFlight,
  evidenceToConvict: 3,
};
const REMEMBER_MS = 60_000;

interface SizedMessage {
  message: { topic: string };
  size: number;
}

/**
 * Finds the message that makes a broker hang up, which under MQTT 3.1.1 is a broker's only way to refuse one.
 * An outage must never convict a message, so a hang-up counts only if the broker then takes a new connection at once.
 */
export class HangUpTracker {
  search = new PoisonRecordSearch(POLICY);
  private suspect: SizedMessage | undefined;
  /** A sink splits a rejected batch and offers the poison message again, which should not cost more connections. */
  private poison: { topic: string; size: number; until: number } | undefined;

  isKnownPoison(topic: string, size: number): boolean {
    const { poison } = this;
    return poison?.size === size && poison.topic === topic && systemClock.monotonic() < poison.until;
  }

  /** Takes the messages that were in flight at a hang-up, or none after an outage. Returns the one to reject, if any. */
  onReconnect<T extends SizedMessage>(inFlight: readonly T[]): T | undefined {
    const [oldest] = inFlight;
    if (!oldest) return void (this.search = new PoisonRecordSearch(POLICY));
    if (inFlight.length === 1 && oldest !== this.suspect) this.search.clearEvidence();
    this.suspect = oldest;
    this.search.onFailure(inFlight.length);
    if (!this.search.isConvicted) return undefined;

    const until = systemClock.monotonic() + REMEMBER_MS;
    this.poison = { topic: oldest.message.topic, size: oldest.size, until };
    this.search = new PoisonRecordSearch(POLICY);
    return oldest;
  }
}
