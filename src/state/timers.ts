import TinyQueue from 'tinyqueue';
import type { Row } from './row.js';

interface Timer {
  time: number;
  row: Row;
}

const earliestFirst = (a: Timer, b: Timer): number => a.time - b.time;

/**
 * The memtable's rows by earliest timer. A postponed timer keeps its place, and is requeued when it reaches the top.
 */
export class TimerHeap {
  private heap = new TinyQueue<Timer>([], earliestFirst);
  private rebuildAt = 1_024;

  /** Call whenever a row may have become due sooner. */
  schedule(row: Row): void {
    const time = row.dueAt;
    if (time >= (row.scheduledAt ?? Infinity)) return;
    row.scheduledAt = time;
    this.heap.push({ time, row });
    if (this.heap.length < this.rebuildAt) return;
    const live = this.heap.data.filter((timer) => timer.row.scheduledAt === timer.time && !timer.row.deleted);
    for (const timer of this.heap.data) if (timer.row.deleted) timer.row.scheduledAt = undefined;
    this.heap = new TinyQueue(live, earliestFirst);
    this.rebuildAt = 2 * live.length + 1_024;
  }

  /** The row with the earliest timer, if that is due by `time`. */
  firstDue(time: number): Row | undefined {
    for (let top = this.heap.peek(); top && top.time <= time; top = this.heap.peek()) {
      const { row } = top;
      if (row.dueAt === top.time) return row;
      this.heap.pop();
      if (row.scheduledAt !== top.time) continue;
      row.scheduledAt = undefined;
      this.schedule(row);
    }
    return undefined;
  }

  clear(): void {
    for (const { row } of this.heap.data) row.scheduledAt = undefined;
    this.heap = new TinyQueue([], earliestFirst);
  }
}
