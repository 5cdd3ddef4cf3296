interface Linked<T> {
  older: T | undefined;
  newer: T | undefined;
}

/** Items from the longest unused to the most recently used. Every change takes constant time. */
export class Recency<T extends Linked<T>> {
  oldest: T | undefined;
  newest: T | undefined;

  add(item: T): void {
    item.older = this.newest;
    if (this.newest) this.newest.newer = item;
    else this.oldest = item;
    this.newest = item;
  }

  remove(item: T): void {
    const { older, newer } = item;
    if (older) older.newer = newer;
    else this.oldest = newer;
    if (newer) newer.older = older;
    else this.newest = older;
    item.older = item.newer = undefined;
  }

  renew(item: T): void {
    if (item === this.newest) return;
    this.remove(item);
    this.add(item);
  }

  *[Symbol.iterator](): IterableIterator<T> {
    for (let item = this.oldest; item; item = item.newer) yield item;
  }
}
