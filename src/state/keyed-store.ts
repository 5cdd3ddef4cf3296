import TinyQueue from 'tinyqueue';
import type { Meter } from '../metrics/meter.js';
import { decode, encodeEach, encodingProblem } from '../platform/codec.js';
import { groupOf, KEY_GROUPS, NO_KEY } from '../topology/keys.js';
import type { StateSpec } from '../topology/parts.js';
import type { StateChunk } from '../topology/snapshot.js';
import { Recency } from './recency.js';

/** Marks a deleted key in a chunk, in the place of its time. */
const DELETED = null;

export interface Slot {
  value: unknown;
  wakeAt: number | undefined;
  cause: number;
}

export class Entry {
  slots = new Map<string, Slot>();
  /** The earliest of its timers. */
  wakeAt: number | undefined = undefined;
  /** The time under which it stands in the heap of timers. */
  scheduledAt = Infinity;
  dirty = false;
  deleted = false;
  older: Entry | undefined = undefined;
  newer: Entry | undefined = undefined;
  /** Its place among its group's members. */
  slot = 0;

  constructor(
    readonly key: string,
    readonly group: Group,
    public touchedAt: number,
  ) {}
}

class Group {
  readonly members: Entry[] = [];
  changed: Entry[] = [];
  /** For the next snapshot, oldest first. */
  encoded: StateChunk[] = [];

  add(entry: Entry): void {
    entry.slot = this.members.push(entry) - 1;
  }

  keep(chunk: StateChunk): void {
    if (chunk.full) this.encoded = [];
    this.encoded.push(chunk);
  }

  remove({ slot }: Entry): void {
    const last = this.members.pop()!;
    if (slot < this.members.length) this.members[(last.slot = slot)] = last;
  }
}

function fieldsOf(entries: readonly Entry[]): unknown[] {
  const fields: unknown[] = [];
  for (const { key, deleted, touchedAt, wakeAt, slots } of entries) {
    fields.push(key, deleted ? DELETED : touchedAt, wakeAt, null, slots);
  }
  return fields;
}

interface Timer {
  time: number;
  entry: Entry;
}

const earliestFirst = (a: Timer, b: Timer): number => a.time - b.time;

export interface StoreOwner {
  /** The key groups that it handles. */
  readonly groups: readonly number[];
  /** It has a broadcast input, so every key depends on the unkeyed entry, which must stay. */
  readonly hasCommon: boolean;
  readonly meter: Meter;
  warn(message: string): void;
  reject(value: unknown, reason: string): void;
}

/** One task's state: a value and a timer for each key, with a time to live and a cap. */
export class KeyedStore {
  /** Entries that have changed since they were last encoded. */
  changes = 0;
  /** One map for all groups, so that finding a key needs no hash of our own. */
  private readonly entries = new Map<string, Entry>();
  private readonly groups = Array.from({ length: KEY_GROUPS }, () => new Group());
  private readonly recency = new Recency<Entry>();
  private timers = new TinyQueue<Timer>([], earliestFirst);
  private readonly ttlMs: number;
  private readonly maxKeys: number;
  /** Snapshots rewrite the owned groups in rotation, so that old chunks can be deleted. */
  private nextInFull = 0;

  constructor(
    spec: StateSpec,
    private readonly owner: StoreOwner,
  ) {
    this.ttlMs = spec.ttlMs ?? Infinity;
    this.maxKeys = spec.maxKeys ?? Infinity;
  }

  get size(): number {
    return this.entries.size;
  }

  peek(key: string): Entry | undefined {
    return this.entries.get(key);
  }

  /** Finds a key's entry for use at `now`. It is taken to have changed, since its value may be changed in place. */
  touch(key: string, now: number): Entry | undefined {
    const entry = this.peek(key);
    if (!entry) return undefined;
    if (this.hasExpired(entry, now)) {
      this.owner.meter.expired++;
      this.remove(entry);
      return undefined;
    }
    entry.touchedAt = Math.max(entry.touchedAt, now);
    this.recency.renew(entry);
    this.markChanged(entry);
    return entry;
  }

  create(key: string, now: number): Entry {
    this.makeRoom(now);
    const entry = new Entry(key, this.groups[groupOf(key)]!, now);
    this.add(entry);
    this.markChanged(entry);
    return entry;
  }

  remove(entry: Entry): void {
    this.entries.delete(entry.key);
    entry.group.remove(entry);
    this.recency.remove(entry);
    entry.deleted = true;
    entry.slots.clear();
    entry.wakeAt = undefined;
    this.markChanged(entry);
  }

  /** A timer that is put off keeps its place in the heap, and moves when it reaches the top. */
  setTimer(entry: Entry, time: number | undefined): void {
    entry.wakeAt = time;
    if (time === undefined || time >= entry.scheduledAt) return;
    entry.scheduledAt = time;
    this.timers.push({ time, entry });
    if (this.timers.length > 2 * this.size + 1_024) this.rebuildTimers();
  }

  /** The entry with the earliest timer, if that is due by `time`. */
  firstDue(time: number): Entry | undefined {
    for (let top = this.timers.peek(); top && top.time <= time; top = this.timers.peek()) {
      const { entry } = top;
      if (entry.wakeAt === top.time) return entry;
      this.timers.pop();
      if (entry.scheduledAt !== top.time) continue;
      entry.scheduledAt = Infinity;
      this.setTimer(entry, entry.wakeAt);
    }
    return undefined;
  }

  convert(adopt: (value: unknown) => unknown): void {
    for (const entry of this.recency) {
      const slot = entry.slots.get('');
      if (slot?.value !== undefined) slot.value = adopt(slot.value);
      this.markChanged(entry);
    }
  }

  /** The values of the most recently used keys. */
  sample(count: number): unknown[] {
    const values: unknown[] = [];
    for (let entry = this.recency.newest; entry && values.length < count; entry = entry.older) {
      const value = entry.slots.get('')?.value;
      if (value !== undefined) values.push(value);
    }
    return values;
  }

  /** What changed, and about as many unchanged entries, so the cost follows the changes and not the size. */
  encodeChanges(): void {
    if (this.changes === 0) return;
    const inFull = this.rotate(this.changes);
    const due = this.owner.groups.filter(
      (group) => inFull.has(group) || this.groups[group]!.changed.length > 0,
    );
    const encoded = this.encode(
      due.map((group) => this.groups[group]![inFull.has(group) ? 'members' : 'changed']),
    );
    due.forEach((group, i) =>
      this.groups[group]!.keep({ group, full: inFull.has(group), bytes: encoded[i]! }),
    );
    for (const group of this.groups) {
      for (const entry of group.changed) entry.dirty = false;
      group.changed = [];
    }
    this.changes = 0;
  }

  /** The size of what waits for the next snapshot. */
  get encodedBytes(): number {
    return this.groups.flatMap(({ encoded }) => encoded).reduce((sum, { bytes }) => sum + bytes.length, 0);
  }

  snapshot(): StateChunk[] {
    this.encodeChanges();
    return this.owner.groups.flatMap((index) => this.groups[index]!.encoded.splice(0));
  }

  /** Takes the owned groups' keys, and the unkeyed entry, which every instance shares. */
  restore(chunks: readonly StateChunk[]): void {
    const owned = new Set(this.owner.groups);
    const restored = this.groups.map(() => new Map<string, Entry>());
    for (const { group, full, bytes } of chunks) {
      const isOwned = owned.has(group);
      if (!isOwned && group !== groupOf(NO_KEY)) continue;
      const entries = restored[group]!;
      if (full) entries.clear();
      const fields = decode<unknown[]>(bytes);
      for (let i = 0; i < fields.length; i += 5) {
        const [key, touchedAt] = [fields[i] as string, fields[i + 1] as number | null];
        if (touchedAt === DELETED) entries.delete(key);
        else if (isOwned || key === NO_KEY) {
          const entry = new Entry(key, this.groups[group]!, touchedAt);
          entry.wakeAt = fields[i + 2] as number | undefined;
          const [cause, value] = [fields[i + 3] as number | null, fields[i + 4]];
          if (cause === null) entry.slots = value as Map<string, Slot>;
          else entry.slots.set('', { value, wakeAt: entry.wakeAt, cause });
          entries.set(key, entry);
        }
      }
    }
    const all = restored.flatMap((entries) => [...entries.values()]);
    for (const entry of all.sort((a, b) => a.touchedAt - b.touchedAt)) this.add(entry);
    this.rebuildTimers();
  }

  private add(entry: Entry): void {
    this.entries.set(entry.key, entry);
    entry.group.add(entry);
    this.recency.add(entry);
  }

  private hasExpired(entry: Entry, now: number): boolean {
    if (now - entry.touchedAt <= this.ttlMs || entry.wakeAt !== undefined) return false;
    return !(this.owner.hasCommon && entry.key === NO_KEY);
  }

  private makeRoom(now: number): void {
    const { meter, hasCommon } = this.owner;
    const common = hasCommon ? this.peek(NO_KEY) : undefined;
    if (common) this.recency.renew(common);
    // Two at a time, so that expired keys leave faster than new ones come.
    for (let i = 0; i < 2 && this.recency.oldest && this.hasExpired(this.recency.oldest, now); i++) {
      meter.expired++;
      this.remove(this.recency.oldest);
    }
    while (this.size >= this.maxKeys + (common ? 1 : 0)) {
      meter.evicted++;
      this.remove(this.recency.oldest!);
      this.owner.warn(
        `it has over ${this.maxKeys} keys, so the longest unused are forgotten; raise maxKeys to keep them`,
      );
    }
  }

  private markChanged(entry: Entry): void {
    if (entry.dirty) return;
    entry.dirty = true;
    this.changes++;
    entry.group.changed.push(entry);
  }

  private rebuildTimers(): void {
    const timers: Timer[] = [];
    for (const entry of this.recency) {
      entry.scheduledAt = entry.wakeAt ?? Infinity;
      if (entry.wakeAt !== undefined) timers.push({ time: entry.wakeAt, entry });
    }
    this.timers = new TinyQueue(timers, earliestFirst);
  }

  private rotate(budget: number): Set<number> {
    const owned = this.owner.groups;
    const chosen = new Set<number>();
    while (budget > 0 && chosen.size < owned.length) {
      const index = owned[this.nextInFull++ % owned.length]!;
      const { members, changed } = this.groups[index]!;
      chosen.add(index);
      budget -= Math.max(0, members.length - changed.length);
    }
    return chosen;
  }

  private encode(lists: readonly Entry[][]): Uint8Array[] {
    try {
      return encodeEach(lists.map(fieldsOf));
    } catch {
      this.removeUnencodable(lists.flat());
      return encodeEach(lists.map(fieldsOf));
    }
  }

  /** A replay would only build the same value again, and no checkpoint would ever be complete. */
  private removeUnencodable(entries: readonly Entry[]): void {
    for (const entry of entries) {
      const problem = encodingProblem(entry.slots);
      if (!problem) continue;
      this.remove(entry);
      this.owner.reject({ key: entry.key }, `the state of this key was forgotten, since ${problem}`);
    }
  }
}
