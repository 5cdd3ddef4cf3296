// A key's lists and maps. Items are stored in pages, which are rows of their own, so a change rewrites one page.
import { hashText } from '../platform/hash.js';
import type { ListState, MapState } from '../api/context.js';
import { wellFormed } from '../api/keys.js';
import type { Slot } from './row.js';
import type { StateView } from './view.js';

const LIST_PAGE_ITEMS = 64;
/** A map gains or loses a page when its mean number of items per page leaves this range. */
const MAP_PAGE_ITEMS = { most: 32, least: 8 };

/** The slot of a non-empty collection. Its value is the number of items. */
type Header = Slot & Required<Pick<Slot, 'pages'>> & { value: number };

abstract class Collection<Page> {
  constructor(
    private readonly view: StateView,
    private readonly name: string,
  ) {}

  protected abstract readonly emptyPage: () => Page;

  clear(): void {
    const header = this.header();
    if (!header) return;
    const row = this.view.find()!;
    this.view.store.removePages(row, this.name, header);
    this.view.removeSlot(row, this.name);
  }

  protected header(): Header | undefined {
    return this.view.find()?.named?.get(this.name) as Header | undefined;
  }

  protected createHeader(): Header {
    const header: Header = { value: 0, wakeAt: undefined, cause: 0, pages: [0, 1] };
    (this.view.findOrCreate().named ??= new Map()).set(this.name, header);
    return header;
  }

  protected page(number: number): Page {
    return this.view.store.page(this.view.find()!, this.name, number, this.emptyPage);
  }

  protected removePage(number: number): void {
    this.view.store.removePage(this.view.find()!, this.name, number);
  }

  protected *pages(): Generator<Page> {
    // The header is read again for each page, because deleting the last item clears the collection.
    for (let number = this.header()?.pages[0] ?? 0; number < (this.header()?.pages[1] ?? 0); number++) {
      yield this.page(number);
    }
  }
}

export class PagedList<T> extends Collection<T[]> implements ListState<T> {
  protected readonly emptyPage = (): T[] => [];

  get length(): number {
    return this.header()?.value ?? 0;
  }

  push(item: T): void {
    const header = this.header() ?? this.createHeader();
    const last = this.page(header.pages[1] - 1);
    (last.length < LIST_PAGE_ITEMS ? last : this.page(header.pages[1]++)).push(item);
    header.value++;
  }

  first(): T | undefined {
    const header = this.header();
    return header && this.page(header.pages[0])[0];
  }

  shift(): T | undefined {
    const header = this.header();
    if (!header) return undefined;
    const page = this.page(header.pages[0]);
    const item = page.shift();
    if (--header.value === 0) this.clear();
    else if (page.length === 0) this.removePage(header.pages[0]++);
    return item;
  }

  *[Symbol.iterator](): Iterator<T> {
    for (const page of this.pages()) yield* page;
  }
}

/** Numbered pages of items. The header's value is the number of pages. */
export class PageSet<T> extends Collection<T[]> {
  protected readonly emptyPage = (): T[] => [];

  get(number: number): T[] {
    return this.page(number);
  }

  /** Returns the new page's number. */
  add(items: T[]): number {
    const existing = this.header();
    const header = existing ?? this.createHeader();
    const number = existing ? header.pages[1]++ : 0;
    header.value++;
    this.page(number).push(...items);
    return number;
  }

  /** `remaining` has the numbers of the other pages. */
  remove(number: number, remaining: readonly number[]): void {
    const header = this.header()!;
    if (--header.value === 0) return this.clear();
    this.removePage(number);
    header.pages[0] = remaining.reduce((least, other) => Math.min(least, other));
  }
}

const powerOfTwoUpTo = (count: number): number => 2 ** (31 - Math.clz32(count));

/** Linear hashing: going from `pages` to one more moves items out of a single page. */
function pageOf(key: string, pages: number): number {
  const half = powerOfTwoUpTo(pages);
  const page = hashText(key) % (2 * half);
  return page < pages ? page : page - half;
}

export class PagedMap<V> extends Collection<Map<string, V>> implements MapState<V> {
  protected readonly emptyPage = (): Map<string, V> => new Map();

  get size(): number {
    return this.header()?.value ?? 0;
  }

  get(key: string): V | undefined {
    return this.pageFor(key)?.get(wellFormed(key));
  }

  has(key: string): boolean {
    return this.pageFor(key)?.has(wellFormed(key)) ?? false;
  }

  set(given: string, value: V): void {
    const key = wellFormed(given);
    const header = this.header() ?? this.createHeader();
    const page = this.page(pageOf(key, header.pages[1]));
    const isNew = !page.has(key);
    page.set(key, value);
    if (isNew) this.rebalance(header, ++header.value);
  }

  delete(key: string): boolean {
    if (!this.pageFor(key)?.delete(wellFormed(key))) return false;
    if (--this.header()!.value === 0) this.clear();
    return true;
  }

  *entries(): IterableIterator<[string, V]> {
    for (const page of this.pages()) yield* page;
  }

  private pageFor(key: string): Map<string, V> | undefined {
    const header = this.header();
    return header && this.page(pageOf(wellFormed(key), header.pages[1]));
  }

  /** Splits or merges one page. Only `set` calls this, so deleting while iterating is safe. */
  private rebalance({ pages }: Header, size: number): void {
    if (size > MAP_PAGE_ITEMS.most * pages[1]) {
      const added = pages[1]++;
      const [from, to] = [this.page(added - powerOfTwoUpTo(added)), this.page(added)];
      for (const [key, value] of from)
        if (pageOf(key, pages[1]) === added && from.delete(key)) to.set(key, value);
    } else if (pages[1] > 1 && size < MAP_PAGE_ITEMS.least * pages[1]) {
      const last = --pages[1];
      const to = this.page(last - powerOfTwoUpTo(last));
      for (const [key, value] of this.page(last)) to.set(key, value);
      this.removePage(last);
    }
  }
}
