import type { Clock } from '../../platform/clock.js';

/** Every broker is assumed to pass packets of size `first`. Packets larger than `last` would save little. */
const BYTES = { first: 512, last: 64 * 2 ** 10 };
/** Room in a probe's packet for its header and topic. */
const HEADROOM_BYTES = 300;
/** A size whose probe never came back is tried again after this, and eight times later each time. */
const FIRST_RETRY_MS = 10_000;
/** After an echo slower than this, probes take a tenth of the link's time at most. */
const SLOW_ECHO_MS = 250;

/**
 * Finds a packet size that passes a broker, as path MTU discovery does. A broker may hang up on a large packet,
 * or drop it silently, without having named its limit. So a size is used only once a probe of it has come back.
 */
export class PacketSizeSearch {
  /** The largest packet that is known to pass. */
  bytes = BYTES.first;
  private ceiling = BYTES.last;
  /** Probes that have not come back, by size. They outlast a connection, since a probe may be what ended it. */
  private readonly unanswered = new Map<number, { sentAt: number; retryMs: number }>();
  private pausedUntil = 0;

  constructor(private readonly clock: Clock) {}

  /** Call this for each new connection, whose broker may have other limits, with the limit that it announces. */
  restart(maxPacketBytes = Infinity): void {
    this.ceiling = Math.min(BYTES.last, maxPacketBytes - HEADROOM_BYTES);
    this.bytes = Math.min(BYTES.first, maxPacketBytes);
  }

  /** The payload size of the probe to send now, if one is due. Call this when a message does not fit. */
  nextProbe(): number | undefined {
    const [bytes, now] = [2 * this.bytes, this.clock.monotonic()];
    const last = this.unanswered.get(bytes);
    if (bytes > this.ceiling || now < this.pausedUntil || (last && now < last.sentAt + last.retryMs))
      return undefined;
    this.unanswered.set(bytes, { sentAt: now, retryMs: last ? 8 * last.retryMs : FIRST_RETRY_MS });
    return bytes;
  }

  onEcho(bytes: number): void {
    const probe = this.unanswered.get(bytes);
    if (!probe) return;
    this.unanswered.delete(bytes);
    this.bytes = Math.max(this.bytes, bytes);
    const now = this.clock.monotonic();
    if (now - probe.sentAt > SLOW_ECHO_MS) this.pausedUntil = now + 10 * (now - probe.sentAt);
  }
}
