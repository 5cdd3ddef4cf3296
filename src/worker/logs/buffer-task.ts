import type { TaskHost } from '../../runtime/host.js';
import { Task } from '../../runtime/task.js';
import type { Tuple } from '../../runtime/tuple.js';
import type { TaskSnapshot } from '../../api/snapshot.js';
import type { BufferLog } from './buffer-log.js';

/** The writing side of a buffer, where a region ends. */
export class BufferTask extends Task {
  private lastWrite: Promise<void> | undefined;

  constructor(
    host: TaskHost,
    private readonly buffer: BufferLog,
    private readonly storesProgress: boolean,
  ) {
    super(host);
    buffer.writer = this;
  }

  protected process(tuple: Tuple): void {
    const write = this.buffer.add(tuple, this.storesProgress);
    if (write !== this.lastWrite) {
      this.lastWrite = write;
      this.beginWork();
      void write.then(() => this.endWork());
    }
    if (!this.buffer.full) return;
    this.hold();
    void this.buffer.room().then(() => this.release());
  }

  protected override advance(): void {
    if (this.stopped) return;
    const { watermark, complete } = this.buffer.writerProgress;
    this.buffer.writerProgress = {
      watermark: Math.max(watermark, this.watermark),
      complete: Math.max(complete, this.complete),
    };
  }

  protected async snapshot(): Promise<TaskSnapshot> {
    return { written: await this.buffer.seal() };
  }
}
