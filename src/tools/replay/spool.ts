import { decode, encode } from '../../platform/codec.js';
import type { Folder } from '../../log/folder.js';
import { Log } from '../../log/log.js';

const BATCH_BYTES = 2 ** 16;

/** A queue on disk that is filled, and then read once. */
export class Spool<T> {
  private readonly log: Log<Uint8Array>;
  private pending: Uint8Array[] = [];
  private pendingBytes = 0;

  constructor(folder: Folder, warn: (message: string) => void) {
    this.log = Log.open(folder, { maxBytes: Infinity, session: 'replayed', warn });
  }

  /** The value is copied at once. */
  push(value: T): void {
    const bytes = encode(value);
    this.pending.push(bytes);
    if ((this.pendingBytes += bytes.length) >= BATCH_BYTES) this.write();
  }

  *[Symbol.iterator](): Generator<T> {
    if (this.pending.length > 0) this.write();
    for (const { records } of this.log.batchesFrom(0)) for (const bytes of records) yield decode<T>(bytes);
  }

  private write(): void {
    this.log.append(this.pending);
    [this.pending, this.pendingBytes] = [[], 0];
  }
}
