import type { PageSet } from './collections.js';

/** A timeline keeps up to this many of its newest entries in the key's own value, and then moves most to a page. */
const MAX_RECENT = 8;
const KEPT_RECENT = 2;
const PAGE_ENTRIES = 128;
const FEW_PAGES = 4;

export type Entry = [time: number, ...rest: unknown[]];

/** The part of a timeline that is stored in the key's value. */
export interface TimelineIndex<E extends Entry> {
  size: number;
  recent: E[];
  /** The pages of the older entries, in order of time. None is empty. */
  pages?: [firstTime: number, page: number][];
}

export const emptyTimeline = <E extends Entry>(): TimelineIndex<E> => ({ size: 0, recent: [] });

/** How many of the sorted items have a time that is not after this one. */
function countUpTo(items: readonly Entry[], time: number): number {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (items[middle]![0] <= time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * The current key's entries, sorted by time, and by insertion where times are equal. A short timeline needs no page,
 * and a change to a long one rewrites one. Entries may be changed in place, apart from their time.
 *
 * The entries lie in runs: one for each page, and last the recent ones.
 */
export class Timeline<E extends Entry> {
  constructor(private readonly pages: PageSet<E>) {}

  /** The last entry whose time is not after this one. */
  floor(index: TimelineIndex<E>, time: number): E | undefined {
    const entries = this.run(index, this.runFor(index, time));
    const count = countUpTo(entries, time);
    return count > 0 ? entries[count - 1] : undefined;
  }

  /** The entries from one time to another, both included. */
  between(index: TimelineIndex<E>, from: number, to: number): E[] {
    const found: E[][] = [];
    for (let run = this.runFor(index, to); run >= 0; run--) {
      const entries = this.run(index, run);
      found.push(entries.filter(([time]) => from <= time && time <= to));
      if (entries.length > 0 && entries[0]![0] < from) break;
    }
    return found.reverse().flat();
  }

  /** The entry at a position that is near the start. */
  at(index: TimelineIndex<E>, position: number): E | undefined {
    for (let run = 0; run <= (index.pages?.length ?? 0); run++) {
      const entries = this.run(index, run);
      if (position < entries.length) return entries[position];
      position -= entries.length;
    }
    return undefined;
  }

  insert(index: TimelineIndex<E>, entry: E): void {
    const run = this.runFor(index, entry[0]);
    const entries = this.run(index, run);
    const position = countUpTo(entries, entry[0]);
    if (position === entries.length) entries.push(entry);
    else entries.splice(position, 0, entry);
    index.size++;
    if (entries === index.recent) {
      if (entries.length > MAX_RECENT) this.store(index, entries.splice(0, entries.length - KEPT_RECENT));
      return;
    }
    index.pages![run]![0] = entries[0]![0];
    if (entries.length > PAGE_ENTRIES) this.addPage(index, run + 1, entries.splice(PAGE_ENTRIES / 2));
  }

  /** Returns the first entry at this time that passes the test, and removes it if `remove` is true. */
  find(index: TimelineIndex<E>, time: number, test: (entry: E) => boolean, remove = false): E | undefined {
    let run = this.runFor(index, time);
    while (run > 0 && (index.pages![run] ?? index.recent[0])?.[0] === time) run--;
    for (; run <= (index.pages?.length ?? 0); run++) {
      const entries = this.run(index, run);
      const position = entries.findIndex((entry) => entry[0] === time && test(entry));
      if (position >= 0) return remove ? this.removeAt(index, run, position) : entries[position];
    }
    return undefined;
  }

  removeFirst(index: TimelineIndex<E>): E {
    return this.removeAt(index, 0, 0);
  }

  private removeAt(index: TimelineIndex<E>, run: number, position: number): E {
    const entries = this.run(index, run);
    const [entry] = entries.splice(position, 1);
    const page = index.pages?.[run];
    index.size--;
    if (page && entries.length > 0) page[0] = entries[0]![0];
    else if (page)
      this.pages.remove(
        index.pages!.splice(run, 1)[0]![1],
        index.pages!.map(([, number]) => number),
      );
    return entry!;
  }

  /** The last run that starts no later than `time`, or else the first. */
  private runFor({ pages, recent }: TimelineIndex<E>, time: number): number {
    if (!pages) return 0;
    return recent.length > 0 && recent[0]![0] <= time
      ? pages.length
      : Math.max(0, countUpTo(pages, time) - 1);
  }

  private run({ pages, recent }: TimelineIndex<E>, run: number): E[] {
    const page = pages?.[run];
    return page ? this.pages.get(page[1]) : recent;
  }

  private store(index: TimelineIndex<E>, entries: E[]): void {
    const { length } = (index.pages ??= []);
    const last = length > 0 ? this.run(index, length - 1) : undefined;
    // Small pages are cheaper to add to, and large ones keep the index short.
    const room = Math.min(PAGE_ENTRIES, index.size / FEW_PAGES);
    if (last && last.length + entries.length <= room) last.push(...entries);
    else this.addPage(index, length, entries);
  }

  private addPage(index: TimelineIndex<E>, run: number, entries: E[]): void {
    index.pages!.splice(run, 0, [entries[0]![0], this.pages.add(entries)]);
  }
}
