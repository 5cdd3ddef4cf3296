import type { Clock } from '../../platform/clock.js';

/** Times that a message must be alone in flight when the broker hangs up. */
const STRIKES = 3;
const REMEMBER_MS = 60_000;

interface Suspect {
  message: { topic: string };
  size: number;
}

/**
 * Finds the message that makes a broker hang up, which under MQTT 3.1.1 is its only way to refuse one.
 * An outage must never convict, so a hang-up counts only if the broker then takes a new connection at once.
 */
export class Suspicion {
  private inFlightAtEnd: readonly Suspect[] = [];
  private hangUps = 0;
  /** How many more messages go one at a time. */
  private toClear = 0;
  private accused: Suspect | undefined;
  private strikes = 0;
  /** A sink splits a rejected batch and offers the culprit again: that should not cost more connections. */
  private culprit: { topic: string; size: number; until: number } | undefined;

  constructor(private readonly clock: Clock) {}

  get oneAtATime(): boolean {
    return this.toClear > 0;
  }

  isKnownCulprit(topic: string, size: number): boolean {
    const { culprit } = this;
    return culprit?.size === size && culprit.topic === topic && this.clock.monotonic() < culprit.until;
  }

  connectionEnded(inFlight: readonly Suspect[]): void {
    this.inFlightAtEnd = inFlight;
  }

  acknowledged(): void {
    this.hangUps = 0;
    if (this.toClear > 0) this.toClear--;
  }

  /** Call it on each new connection, with the message that is to be sent first. */
  convicts(oldest: Suspect, wasUnreachable: boolean): boolean {
    const suspects = this.inFlightAtEnd;
    this.inFlightAtEnd = [];
    if (wasUnreachable || suspects.length === 0) return this.reset(false);
    // The first hang-up is most likely chance, and everything is sent again at full speed.
    if (++this.hangUps >= 2) this.toClear = Math.max(this.toClear, suspects.length);
    if (suspects.length > 1 || suspects[0] !== oldest) return false;

    this.strikes = this.accused === oldest ? this.strikes + 1 : 1;
    this.accused = oldest;
    if (this.strikes < STRIKES) return false;
    const until = this.clock.monotonic() + REMEMBER_MS;
    this.culprit = { topic: oldest.message.topic, size: oldest.size, until };
    return this.reset(true);
  }

  private reset(verdict: boolean): boolean {
    this.hangUps = this.toClear = this.strikes = 0;
    this.accused = undefined;
    return verdict;
  }
}
