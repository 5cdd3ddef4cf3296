/** Acknowledgements never wait for more messages than this, which also count against a broker's queue. */
const MAX_UNACKNOWLEDGED = 256;
/** Input has stopped when it has been silent for this many times the last gap, and at least `LEAST_SILENCE_MS`. */
const SILENT_GAPS = 3;
const LEAST_SILENCE_MS = 5;
const PROBE_EVERY_MS = 10_000;

/**
 * Decides how long acknowledgements may wait for a lazy sync. A broker sends only so many unacknowledged
 * messages, and does not say how many. Below the most that it has ever sent, waiting holds nothing up. At that
 * number, we wait only while messages keep coming: silence means that the window may be full.
 */
export class AckWindow {
  private unacknowledged = 0;
  /** The window is at least this large. */
  private proven = 0;
  private lastArrival: number | undefined;
  private nextProbe = 0;
  private silence: NodeJS.Timeout | undefined;

  /** `hurry` asks for a sync now. */
  constructor(private readonly hurry: () => void) {}

  onMessage(): void {
    const now = performance.now();
    const gap = now - (this.lastArrival ?? now);
    this.lastArrival = now;
    this.proven = Math.max(this.proven, ++this.unacknowledged);
    clearTimeout(this.silence);

    // Between probes, half of the window is acknowledged while the broker fills the other half.
    const limit = now < this.nextProbe ? this.proven / 2 : MAX_UNACKNOWLEDGED;
    if (this.unacknowledged >= Math.min(limit, MAX_UNACKNOWLEDGED)) this.hurry();
    else if (this.unacknowledged === this.proven) this.probe(gap);
  }

  onAcknowledged(count: number): void {
    this.unacknowledged -= count;
    clearTimeout(this.silence);
  }

  private probe(gap: number): void {
    const isFirst = gap === 0 && this.proven === 1;
    this.silence = setTimeout(
      () => {
        if (!isFirst) this.nextProbe = performance.now() + PROBE_EVERY_MS;
        this.hurry();
      },
      Math.max(LEAST_SILENCE_MS, SILENT_GAPS * gap),
    ).unref();
  }
}
