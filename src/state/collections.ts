// A key's lists and maps. Their items are in pages, which are rows of their own, so a change costs one page.
import { hashText } from '../platform/hash.js';
import type { ListState, MapState } from '../api/context.js';
import type { KeyedStore } from './keyed-store.js';
import type { Row, Slot } from './row.js';

const LIST_PAGE_ITEMS = 64;
/** A map gains a page when it has more items than this for each, and loses one when it has fewer. */
const MAP_PAGE_ITEMS = { most: 32, least: 8 };

/** The current key's row, as a collection needs it. */
export interface Rows {
  store(): KeyedStore;
  find(): Row | undefined;
  findOrCreate(): Row;
  removeSlot(row: Row, name: string): void;
}

/** The slot of a collection that is not empty. Its value is the number of items. */
type Header = Slot & Required<Pick<Slot, 'pages'>> & { value: number };

abstract class Collection<Page> {
  constructor(
    private readonly rows: Rows,
    private readonly name: string,
    private readonly emptyPage: () => Page,
  ) {}

  clear(): void {
    const header = this.header();
    if (!header) return;
    const row = this.rows.find()!;
    this.rows.store().removePages(row, this.name, header);
    this.rows.removeSlot(row, this.name);
  }

  protected header(): Header | undefined {
    return this.rows.find()?.named?.get(this.name) as Header | undefined;
  }

  protected createHeader(): Header {
    const header: Header = { value: 0, wakeAt: undefined, cause: 0, pages: [0, 1] };
    (this.rows.findOrCreate().named ??= new Map()).set(this.name, header);
    return header;
  }

  protected page(number: number): Page {
    return this.rows.store().page(this.rows.find()!, this.name, number, this.emptyPage);
  }

  protected removePage(number: number): void {
    this.rows.store().removePage(this.rows.find()!, this.name, number);
  }

  protected *pages(): Generator<Page> {
    // Read anew each time, since deleting the last item clears the collection.
    for (let number = this.header()?.pages[0] ?? 0; number < (this.header()?.pages[1] ?? 0); number++) {
      yield this.page(number);
    }
  }
}

export class PagedList<T> extends Collection<T[]> implements ListState<T> {
  constructor(rows: Rows, name: string) {
    super(rows, name, () => []);
  }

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

const powerOfTwoUpTo = (count: number): number => 2 ** (31 - Math.clz32(count));

/** Linear hashing: going from `pages` to one more moves items out of a single page. */
function pageOf(key: string, pages: number): number {
  const half = powerOfTwoUpTo(pages);
  const page = hashText(key) % (2 * half);
  return page < pages ? page : page - half;
}

/** A checkpoint replaces half of a surrogate pair, which would leave the key in the wrong page. */
const wellFormed = (key: string): string => (key as string & { toWellFormed(): string }).toWellFormed();

export class PagedMap<V> extends Collection<Map<string, V>> implements MapState<V> {
  constructor(rows: Rows, name: string) {
    super(rows, name, () => new Map());
  }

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

  /** Only adding does this, so that deleting is safe while iterating. */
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
