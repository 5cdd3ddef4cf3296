import type { mqtt } from 'freshet';

/** A broker sends only so many unacknowledged messages, so waiting for more parts could last for ever. */
const PART_PATIENCE_MS = 1_000;

/** Acknowledges one connection's messages once they are in the log, with one socket write for each log write. */
export class Acknowledger {
  /** The packets that wait for the latest write. */
  private batch: { written: Promise<void>; ids: number[] } | undefined;
  /** By topic, the parts of payloads that are not yet whole. */
  private readonly parts = new Map<string, { ids: number[]; timer: NodeJS.Timeout }>();

  constructor(private readonly session: mqtt.Session) {}

  /** Without `written`, the packet was not logged, and only keeps its turn. */
  acknowledge(packetId: number, written?: Promise<void>): void {
    if (packetId === 0) return;
    if (!this.batch || (written && written !== this.batch.written)) {
      const batch = (this.batch = { written: written ?? Promise.resolve(), ids: [] });
      void batch.written.then(() => {
        if (this.batch === batch) this.batch = undefined;
        this.session.acknowledge(batch.ids);
      });
    }
    this.batch.ids.push(packetId);
  }

  /** Leaves a part with the broker until its payload is logged, so that a crash does not lose the payload. */
  holdPart(topic: string, packetId: number): void {
    if (packetId === 0) return;
    const held = this.parts.get(topic) ?? {
      ids: [] as number[],
      timer: setTimeout(() => this.releaseParts(topic), PART_PATIENCE_MS).unref(),
    };
    held.ids.push(packetId);
    held.timer.refresh();
    this.parts.set(topic, held);
  }

  releaseParts(topic: string, written?: Promise<void>): void {
    const held = this.parts.get(topic);
    if (!held) return;
    this.parts.delete(topic);
    clearTimeout(held.timer);
    for (const id of held.ids) this.acknowledge(id, written);
  }
}
