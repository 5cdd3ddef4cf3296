// Records that each have a time, in a folder of log segments. A segment holds records of one slot of time, and its
// first position is a time in that slot. So reading a range opens few files, and the clock may step either way.
//
// Nothing is synced: a `kill -9` loses no write, and a power cut loses what the system had not yet written back.
import { existsSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { DiskFolder } from '../../log/folder.js';
import { decodeBatch, Segment } from '../../log/segment.js';
import { sum } from '../../platform/collections.js';

/** Written in each batch's `session` field. Batches of any other format are skipped. */
const FORMAT = 'history1';
const MAX_SEGMENT_BYTES = 256 * 2 ** 10;
const BLOCK_BYTES = 4_096;
/** On a disk that is filling, the history stops before any log does. */
const HEADROOM_FACTOR = 2;
/** While the disk takes no writes, the oldest records beyond this are dropped. */
const MAX_UNWRITTEN = 600;

export interface SeriesOptions<R> {
  slotMs: number;
  keepMs: number;
  maxBytes: number;
  timeOf: (record: R) => number;
}

export class Series<R> {
  private folder: DiskFolder | undefined;
  private segments: Segment[] = [];
  /** An earlier process's segment is never appended to, since it may end in a torn write. */
  private head: { segment: Segment; end: number } | undefined;
  private unwritten: R[] = [];
  private isClosed = false;

  constructor(
    private readonly path: string,
    private readonly options: SeriesOptions<R>,
  ) {}

  add(record: R): void {
    if (this.unwritten.push(record) > MAX_UNWRITTEN) this.unwritten.shift();
  }

  /** Throws if the disk does not take the records, and keeps them for the next call. */
  flush(): void {
    const { unwritten, options } = this;
    while (unwritten.length > 0 && !this.isClosed) {
      const slot = this.slotOf(options.timeOf(unwritten[0]!));
      const others = unwritten.findIndex((record) => this.slotOf(options.timeOf(record)) !== slot);
      const records = others < 0 ? unwritten : unwritten.slice(0, others);
      const head = this.headFor(slot);
      head.end = head.segment.append({ first: head.end, session: FORMAT, records }).end;
      unwritten.splice(0, records.length);
    }
  }

  /** The records from `from` to `to` in order of time, a slot at a time. `unfinished` gives those not yet added. */
  async *read(from: number, to: number, unfinished: () => R[] = () => []): AsyncGenerator<R[]> {
    const { timeOf, slotMs } = this.options;
    if (!this.isClosed && !this.folder && existsSync(this.path)) this.open();
    const starts = [
      ...this.segments.map(({ first }) => first),
      ...[...this.unwritten, ...unfinished()].map(timeOf),
    ];
    const slots = [...new Set(starts.map((time) => this.slotOf(time)))].sort((a, b) => a - b);
    for (const slot of slots.filter((start) => start <= to && start + slotMs > from)) {
      const stored = this.segments
        .filter(({ first }) => this.slotOf(first) === slot)
        .flatMap((segment) => [...segment.batches()])
        .flatMap((batch) => (batch.session === FORMAT ? decodeBatch<R>(batch).records : []));
      const isWanted = (time: number): boolean => time >= from && time <= to && this.slotOf(time) === slot;
      yield [...stored, ...this.unwritten, ...unfinished()]
        .filter((record) => isWanted(timeOf(record)))
        .sort((a, b) => timeOf(a) - timeOf(b));
      await nextTurn();
    }
  }

  close(): void {
    [this.isClosed, this.segments] = [true, []];
    this.folder?.close();
  }

  private slotOf(time: number): number {
    return Math.max(0, time - (time % this.options.slotMs));
  }

  private open(): DiskFolder {
    this.folder = new DiskFolder(this.path, HEADROOM_FACTOR, 1);
    this.segments = Segment.findAll(this.folder);
    return this.folder;
  }

  private headFor(slot: number): { segment: Segment; end: number } {
    const current = this.head?.segment;
    if (current && this.slotOf(current.first) === slot && current.bytes < MAX_SEGMENT_BYTES)
      return this.head!;
    const folder = this.folder ?? this.open();
    const first = (this.segments.findLast((each) => this.slotOf(each.first) === slot)?.first ?? slot - 1) + 1;
    const segment = new Segment(folder, first);
    this.trim(slot);
    this.segments = [...this.segments, segment].sort((a, b) => a.first - b.first);
    return (this.head = { segment, end: first });
  }

  /** Age alone deletes nothing until there is a full set of segments, so a wrong clock cannot wipe the history. */
  private trim(slot: number): void {
    const { keepMs, slotMs, maxBytes } = this.options;
    const { segments } = this;
    const isExpired = (): boolean =>
      segments.length > keepMs / slotMs && this.slotOf(segments[0]!.first) < slot - keepMs;
    const isTooLarge = (): boolean =>
      sum(segments, ({ bytes }) => Math.max(bytes, BLOCK_BYTES)) + MAX_SEGMENT_BYTES > maxBytes;
    while (isExpired() || isTooLarge()) this.folder!.remove(segments.shift()!.name);
  }
}
