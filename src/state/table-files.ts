import type { Cancel, Clock } from '../platform/clock.js';
import type { Folder } from '../log/folder.js';

/** How long an unused file is kept, in case a recovery needs it. */
const KEPT_MS = 60_000;
export const TABLE_SUFFIX = '.table';

/**
 * A node's working copies of one topology's tables. They are never synced: the checkpoint store has the durable
 * copies. The folder is opened on first use, so small state never makes one.
 */
export class TableFiles {
  private opened: Folder | undefined;
  private closed = false;
  /** The reference count of each file on disk. */
  private readonly references = new Map<string, number>();
  private cancelSweep: Cancel | undefined;

  constructor(
    private readonly open: () => Folder,
    private readonly clock: Clock,
  ) {}

  sizeOf(name: string): number | undefined {
    try {
      return this.folder.size(name);
    } catch {
      return undefined;
    }
  }

  read(name: string, offset: number, length: number, scratch?: Buffer): Buffer {
    return this.folder.read(name, offset, length, scratch);
  }

  /** Throws if the disk is nearly full. */
  write(name: string, offset: number, bytes: Uint8Array): void {
    this.folder.claim?.(bytes.length);
    this.folder.write(name, offset, bytes);
  }

  retain(name: string): void {
    this.references.set(name, (this.references.get(name) ?? 0) + 1);
  }

  /** Deletes the file when its last reference goes: at once, or after a while with `keepForRecovery`. */
  release(name: string, { keepForRecovery = false } = {}): void {
    const references = this.references.get(name)! - 1;
    this.references.set(name, references);
    if (references > 0) return;
    if (keepForRecovery) this.sweepLater();
    else this.remove(name);
  }

  /** Deletes a damaged or incomplete copy, even if it is in use. */
  discard(name: string): void {
    try {
      this.opened?.remove(name);
    } catch {
      // The file is swept when the folder is next opened.
    }
  }

  close(): void {
    this.closed = true;
    this.cancelSweep?.();
    this.opened?.close();
    this.opened = undefined;
  }

  private get folder(): Folder {
    if (this.opened) return this.opened;
    if (this.closed) throw new Error('the topology has stopped on this node');
    this.opened = this.open();
    for (const name of this.opened.list()) {
      if (name.endsWith(TABLE_SUFFIX) && !this.references.has(name)) this.references.set(name, 0);
    }
    this.sweepLater();
    return this.opened;
  }

  private remove(name: string): void {
    this.references.delete(name);
    this.discard(name);
  }

  private sweepLater(): void {
    if (this.closed) return;
    this.cancelSweep?.();
    this.cancelSweep = this.clock.after(KEPT_MS, () => {
      for (const [name, references] of this.references) if (references === 0) this.remove(name);
    });
  }
}
