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
  ) {
    super(host);
    buffer.writer = this;
  }

  protected process(tuple: Tuple): void {
    const write = this.buffer.add(tuple);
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
    if (!this.stopped) this.buffer.writerWatermark = Math.max(this.buffer.writerWatermark, this.watermark);
  }

  protected async snapshot(): Promise<TaskSnapshot> {
    return { written: await this.buffer.seal() };
  }
}
