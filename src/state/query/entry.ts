// A key's state as a query shows it.
import { spellOut } from '../../formats/readable-json.js';
import type { Fields, OpenAlert } from '../../api/parts.js';
import { describeStages } from '../../api/rxjs/describe.js';
import type { QuerySpec } from '../../api/snapshot.js';
import type { Row, Slot } from '../row.js';
import { keyText } from './key-text.js';

/** The most items shown of one list or map, since the task waits while they are read. */
export const MAX_ITEMS = 10_000;

export interface StateEntry {
  key: string;
  /** What `state.get()` gives. A key that has no such value shows its named state here. */
  value: unknown;
  /** Named values, lists, maps and the state of RxJS operators, for a key that also has a value. */
  named?: Record<string, unknown>;
  /** A list or map has more than `MAX_ITEMS` items. */
  truncated?: true;
  /** The node of this copy of an `onEach` step. */
  node?: string;
}

export interface EntrySpec extends QuerySpec {
  /** The names of the step's stateful RxJS operators. */
  pipe?: string;
}

type PageReader = (name: string, page: number) => Iterable<unknown>;

function pick(value: unknown, fields: Fields | true): unknown {
  if (fields === true || typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => pick(item, fields));
  const all = value as Record<string, unknown>;
  return Object.fromEntries(Object.entries(fields).map(([name, inner]) => [name, pick(all[name], inner)]));
}

/** `name` starts with the kind of the slot: `v` for a value, `l` for a list and `m` for a map. */
function contentOf(name: string, { value, pages }: Slot, readPage: PageReader): unknown {
  if (!pages) return value;
  const items: unknown[] = [];
  for (let page = pages[0]; page < pages[1] && items.length < MAX_ITEMS; page++)
    items.push(...readPage(name, page));
  items.length = Math.min(items.length, MAX_ITEMS);
  if (name.startsWith('l')) return items;
  return new Map((items as [string, unknown][]).sort(([a], [b]) => (a < b ? -1 : 1)));
}

function entryOf(row: Row, { show, pipe }: EntrySpec, readPage: PageReader): StateEntry {
  const key = keyText(row.key);
  if (show || !row.named) return { key, value: pick(row.value, show ?? true) ?? null };

  const contents = new Map<string, unknown>();
  let truncated: true | undefined;
  for (const [name, slot] of row.named) {
    if (slot.value === undefined) continue;
    if (slot.pages && (slot.value as number) > MAX_ITEMS) truncated = true;
    // A value, a list and a map may have the same name.
    const shown = contents.has(name.slice(1)) ? `${name.slice(1)} ${contents.size + 1}` : name.slice(1);
    contents.set(shown, contentOf(name, slot, readPage));
  }
  const { stages, others } = describeStages(contents, pipe);
  const all = [...stages.filter(([, state]) => state !== undefined), ...others];
  const named = all.length > 0 ? Object.fromEntries(all) : undefined;
  if (row.value !== undefined) return { key, value: row.value, named, truncated };
  const value = stages.length === 1 && others.length === 0 ? stages[0]![1] : named;
  return { key, value: value ?? null, truncated };
}

function replacer(this: Record<string, unknown>, name: string, value: unknown): unknown {
  const isRecord = value instanceof Map && [...value.keys()].every((key) => typeof key === 'string');
  return isRecord ? Object.fromEntries(value) : spellOut.call(this, name, value);
}

/** A `StateEntry` as JSON. The text is a copy, so the task may go on to change the state in place. */
export function entryJson(row: Row, spec: EntrySpec, readPage: PageReader): string {
  return toJson(entryOf(row, spec, readPage));
}

export const alertJson = (key: string, value: OpenAlert): string => toJson({ key: keyText(key), value });

function toJson(entry: StateEntry): string {
  try {
    return JSON.stringify(entry, replacer);
  } catch {
    return JSON.stringify({ key: entry.key, value: '(circular, or too deep for JSON)' });
  }
}
