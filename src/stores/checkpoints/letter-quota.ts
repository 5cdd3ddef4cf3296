import type { BlobStore } from '../blob-store.js';

/** Both are multiples of the headroom that logs leave free, so letters stop growing well before logs have to. */
const LEFT_FREE = 2;
const ALWAYS_ALLOWED = 1 / 4;

/**
 * How much of a disk dead letters may take. They never fill it, which would stop checkpoints and intake. If something
 * else fills it, they stop growing but do not shrink: a backlog can wait, but a deleted letter is lost.
 */
export class LetterQuota {
  /** The size of the letters when the disk ran short. */
  private frozenAt: number | undefined;

  constructor(private readonly blobs: BlobStore) {}

  /** `bytes` is the letters' current size. Up to `slack` bytes may be written before the oldest are deleted. */
  measure(bytes: number): { quota: number; slack: number } {
    const space = this.blobs.space?.();
    if (!space) return { quota: Infinity, slack: Infinity };
    const spare = space.free - LEFT_FREE * space.headroom;
    const slack = ALWAYS_ALLOWED * space.headroom;
    this.frozenAt = spare > 0 ? undefined : (this.frozenAt ?? bytes);
    // Logs may have taken the room that evicted letters left.
    const quota =
      this.frozenAt === undefined ? bytes + spare : Math.min(this.frozenAt, bytes + space.free / 2);
    return { quota: Math.floor(Math.max(slack, quota)), slack };
  }
}
