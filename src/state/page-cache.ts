import { PAGE_BYTES, viewOf } from './table-format.js';

const ABSENT = -1;

/** By page of one table's index: its slot in the cache. */
export type PageSlots = Int32Array;

export const emptySlots = (pages: number): PageSlots => new Int32Array(pages).fill(ABSENT);

/**
 * Holds the pages of tables' indexes in one buffer, so that their memory is bounded however large the state grows.
 * It evicts by the CLOCK algorithm. The system gives the buffer memory only as its slots are first used.
 */
export class PageCache {
  readonly view: DataView;
  private readonly bytes: Buffer;
  /** By slot: whose page it holds, which page that is, and whether it has been used since the hand last passed. */
  private readonly owners: (PageSlots | undefined)[] = [];
  private readonly pages: Int32Array;
  private readonly wasUsed: Uint8Array;
  private readonly freed: number[] = [];
  private hand = 0;

  constructor(maxBytes: number) {
    const slots = Math.ceil(maxBytes / PAGE_BYTES);
    this.bytes = Buffer.allocUnsafeSlow(slots * PAGE_BYTES);
    this.view = viewOf(this.bytes);
    this.pages = new Int32Array(slots);
    this.wasUsed = new Uint8Array(slots);
  }

  /** Where a page starts in `view`, if it is cached. The next `add` may put another page there. */
  find(owner: PageSlots, page: number): number | undefined {
    const slot = owner[page]!;
    if (slot === ABSENT) return undefined;
    this.wasUsed[slot] = 1;
    return slot * PAGE_BYTES;
  }

  /** Returns where the page starts in `view`. */
  add(owner: PageSlots, page: number, content: Buffer): number {
    const slot =
      this.freed.pop() ?? (this.owners.length < this.pages.length ? this.owners.length : this.evict());
    this.owners[slot] = owner;
    this.pages[slot] = page;
    this.wasUsed[slot] = 0;
    this.bytes.set(content, slot * PAGE_BYTES);
    return (owner[page] = slot) * PAGE_BYTES;
  }

  removeAll(owner: PageSlots): void {
    for (const slot of owner) {
      if (slot === ABSENT) continue;
      this.owners[slot] = undefined;
      this.freed.push(slot);
    }
    owner.fill(ABSENT);
  }

  private evict(): number {
    const { wasUsed } = this;
    for (;;) {
      const slot = (this.hand = (this.hand + 1) % wasUsed.length);
      if (!wasUsed[slot]) {
        this.owners[slot]![this.pages[slot]!] = ABSENT;
        return slot;
      }
      wasUsed[slot] = 0;
    }
  }
}
