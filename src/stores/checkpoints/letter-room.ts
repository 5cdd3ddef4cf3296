import type { BlobStore } from '../blob-store.js';

/** In units of the headroom that logs leave free. Letters stop growing well before logs have to. */
const LEFT_FREE = 2;
const ALWAYS_ALLOWED = 1 / 4;

/**
 * How much of a disk dead letters may take. They never fill it, which would stop checkpoints and intake.
 * When something else fills it they only stop growing, since a backlog can wait and a letter cannot come again.
 */
export class LetterRoom {
  /** What the letters took when the disk became short. */
  private frozenAt: number | undefined;

  constructor(private readonly blobs: BlobStore) {}

  /** `bytes` is what they take now. Up to `slack` may be written before the oldest have been deleted. */
  measure(bytes: number): { room: number; slack: number } {
    const space = this.blobs.space?.();
    if (!space) return { room: Infinity, slack: Infinity };
    const spare = space.free - LEFT_FREE * space.headroom;
    const slack = ALWAYS_ALLOWED * space.headroom;
    this.frozenAt = spare > 0 ? undefined : (this.frozenAt ?? bytes);
    // Logs may have taken the room that evicted letters left.
    const room =
      this.frozenAt === undefined ? bytes + spare : Math.min(this.frozenAt, bytes + space.free / 2);
    return { room: Math.floor(Math.max(slack, room)), slack };
  }
}
