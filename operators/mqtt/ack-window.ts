/** Acknowledgements never wait for more messages than this, since messages in flight count against a broker's queue. */
const MAX_IN_FLIGHT = 256;
/** Input counts as stopped after a silence of this many times the last gap, and at least `MIN_SILENCE_MS`. */
const SILENT_GAPS = 3;
const MIN_SILENCE_MS = 5;
const PROBE_EVERY_MS = 10_000;

/**
 * Decides how long acknowledgements may wait for a lazy sync. A broker limits the messages in flight, and does not say
 * to how many. Below the most that it has ever had in flight, waiting blocks nothing. At that number, acknowledgements
 * wait only while messages keep arriving, since silence means that the window may be full.
 */
export class AckWindow {
  received = 0;
  inFlight = 0;
  /** The most messages that have been in flight. The broker's window is at least this large. */
  maxInFlight = 0;
  private lastArrival: number | undefined;
  private nextProbe = 0;
  private silence: NodeJS.Timeout | undefined;

  constructor(private readonly syncNow: () => void) {}

  onMessage(): void {
    const now = performance.now();
    const gap = now - (this.lastArrival ?? now);
    this.lastArrival = now;
    this.received++;
    this.maxInFlight = Math.max(this.maxInFlight, ++this.inFlight);
    clearTimeout(this.silence);

    // Between probes, half of the window is acknowledged while the broker fills the other half.
    const limit = now < this.nextProbe ? this.maxInFlight / 2 : MAX_IN_FLIGHT;
    if (this.inFlight >= Math.min(limit, MAX_IN_FLIGHT)) this.syncNow();
    else if (this.inFlight === this.maxInFlight) this.probe(gap);
  }

  onAcknowledged(count: number): void {
    this.inFlight -= count;
    clearTimeout(this.silence);
  }

  /** Waits to see whether the broker sends more than it ever has. If it does not, the window is full. */
  private probe(gap: number): void {
    const isFirst = gap === 0 && this.maxInFlight === 1;
    this.silence = setTimeout(
      () => {
        if (!isFirst) this.nextProbe = performance.now() + PROBE_EVERY_MS;
        this.syncNow();
      },
      Math.max(MIN_SILENCE_MS, SILENT_GAPS * gap),
    ).unref();
  }
}
