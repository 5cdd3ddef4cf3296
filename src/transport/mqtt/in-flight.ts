import { nextPacketId } from './packets.js';

interface Slot<T> {
  id: number;
  /** Counts up for ever, whereas ids start again. */
  serial: number;
  item: T;
}

/**
 * What has been sent and not acknowledged, by packet id. This is not a Map, because V8 links a Map's discarded tables
 * to their successors. Under constant adding and deleting, that keeps every message alive until a full collection.
 */
export class InFlight<T> {
  size = 0;
  lastId = 0;
  private serial = 0;
  /** By id, modulo the length. */
  private readonly slots: (Slot<T> | undefined)[];
  /** An id cannot be used while another has its slot. */
  private readonly takenIds = { has: (id: number): boolean => !!this.slots[id % this.slots.length] };

  constructor(capacity: number) {
    this.slots = new Array<undefined>(capacity).fill(undefined);
  }

  /** Returns the item's packet id. There must be room for it. */
  add(item: T): number {
    const { slots } = this;
    this.lastId = nextPacketId(this.lastId, this.takenIds);
    slots[this.lastId % slots.length] = { id: this.lastId, serial: this.serial++, item };
    this.size++;
    return this.lastId;
  }

  /** Removes and returns the item with this id, if there is one. */
  take(id: number): T | undefined {
    const slot = this.slots[id % this.slots.length];
    if (slot?.id !== id) return undefined;
    this.slots[id % this.slots.length] = undefined;
    this.size--;
    return slot.item;
  }

  /** Oldest first. */
  entries(): { id: number; item: T }[] {
    return this.slots.filter((slot) => slot !== undefined).sort((a, b) => a.serial - b.serial);
  }

  /** Oldest first. */
  values(): T[] {
    return this.entries().map(({ item }) => item);
  }

  clear(): void {
    this.slots.fill(undefined);
    this.size = 0;
  }
}
