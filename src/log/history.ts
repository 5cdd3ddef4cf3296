// The segments that a log has finished with, kept for `freshet replay`. A segment joins them by being renamed, so
// keeping it writes nothing, and the log itself never reads it again. They give way to whatever needs the room.
import { Queue } from '../platform/queue.js';
import type { Folder } from './folder.js';
import type { Segment } from './segment.js';

/** A segment's first position, and a time by which all of its records had arrived. */
const NAME = /^(\d{16})-(\d+)\.kept$/;

export interface KeptFile {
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
  /** Listed on first use, which keeps it out of a node's start. */
  private listed: Queue<KeptFile & { bytes: number }> | undefined;
  private total = 0;

  constructor(private readonly folder: Folder) {}

  get bytes(): number {
    return this.files.length > 0 ? this.total : 0;
  }

  /** Takes a segment over. All of its records had arrived by `until`. */
  add({ name: from, first, bytes }: Segment, until: number): void {
    const { files } = this;
    const name = from.replace('.log', `-${Math.ceil(until)}.kept`);
    this.folder.rename(from, name);
    files.push({ name, first, until, bytes });
    this.total += bytes;
  }

  /** Deletes the oldest segments until the rest fit in `maxBytes`. */
  fit(maxBytes: number): void {
    while (this.bytes > Math.max(0, maxBytes)) this.removeOldest();
  }

  /** Deletes the segments whose records all arrived before `time`. */
  expire(time: number): void {
    while ((this.files.peek()?.until ?? Infinity) < time) this.removeOldest();
  }

  /** Deletes the oldest segments if the disk is filling, whoever fills it. */
  yieldToDisk(): void {
    if (this.bytes > 0) this.fit(this.bytes - (this.folder.shortfall?.() ?? 0));
  }

  private get files(): Queue<KeptFile & { bytes: number }> {
    if (this.listed) return this.listed;
    const found = keptAmong(this.folder.list()).map((file) => ({
      ...file,
      bytes: this.folder.size(file.name),
    }));
    this.listed = new Queue();
    for (const file of found) {
      this.listed.push(file);
      this.total += file.bytes;
    }
    return this.listed;
  }

  private removeOldest(): void {
    this.folder.remove(this.files.peek()!.name);
    this.total -= this.files.shift()!.bytes;
  }
}
