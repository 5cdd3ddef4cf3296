// A log's history: trimmed segments that are retained for `freshet replay` and for savepoints. A segment joins the
// history by being renamed, so retaining it writes nothing. It returns to the log in the same way.
import { Queue } from '../platform/queue.js';
import type { Folder } from './folder.js';
import type { Log } from './log.js';
import type { Segment } from './segment.js';

/** The name holds a segment's first position, and a time by which all of its records had arrived. */
const NAME = /^(\d{16})-(\d+)\.kept$/;

interface KeptFile {
  name: string;
  first: number;
  until: number;
}

/** The kept segments among a folder's files, oldest first. */
export function keptAmong(names: readonly string[]): KeptFile[] {
  return names.toSorted().flatMap((name) => {
    const [, first, until] = NAME.exec(name) ?? [];
    return first ? { name, first: Number(first), until: Number(until) } : [];
  });
}

export class History {
  private listed: Queue<KeptFile & { bytes: number }> | undefined;
  private totalBytes = 0;

  constructor(private readonly folder: Folder) {}

  get bytes(): number {
    return this.files.length > 0 ? this.totalBytes : 0;
  }

  /** Moves a segment into the history. All of its records had arrived by `until`. */
  add({ name: from, first, bytes }: Segment, until: number): void {
    const { files } = this;
    const name = from.replace('.log', `-${Math.ceil(until)}.kept`);
    this.folder.rename(from, name);
    files.push({ name, first, until, bytes });
    this.totalBytes += bytes;
  }

  /** Returns the segments from `position` on to the log, if the history reaches back that far. */
  restoreFrom(position: number, log: Pick<Log<unknown>, 'prepend'>): void {
    const files = [...this.files];
    const from = files.findLastIndex(({ first }) => first <= position);
    if (from < 0) return;
    [this.listed, this.totalBytes] = [undefined, 0];
    // Newest first, so that a crash leaves no gap in the log.
    for (const { name, first } of files.slice(from).reverse()) log.prepend(name, first);
  }

  /** Deletes the oldest segments until the rest fit in `maxBytes`. */
  fit(maxBytes: number): void {
    while (this.bytes > Math.max(0, maxBytes)) this.removeOldest();
  }

  /** Deletes the segments whose records all arrived before `time`. */
  expire(time: number): void {
    while ((this.files.peek()?.until ?? Infinity) < time) this.removeOldest();
  }

  /** The folder is listed on first use, so that a long history does not slow a node's start. */
  private get files(): Queue<KeptFile & { bytes: number }> {
    if (this.listed) return this.listed;
    const found = keptAmong(this.folder.list()).map((file) => ({
      ...file,
      bytes: this.folder.size(file.name),
    }));
    this.listed = new Queue();
    for (const file of found) {
      this.listed.push(file);
      this.totalBytes += file.bytes;
    }
    return this.listed;
  }

  private removeOldest(): void {
    this.folder.remove(this.files.peek()!.name);
    this.totalBytes -= this.files.shift()!.bytes;
  }
}
