import type { Cancel, Clock } from '../platform/clock.js';
import type { Folder } from '../log/folder.js';

/** How long a file that no task uses is kept, for a recovery to find. */
const KEPT_MS = 60_000;
export const TABLE_SUFFIX = '.table';

/**
 * A node's working copies of one topology's tables. They are never synced: the checkpoint store has the durable
 * copies. The folder is opened on first use, so small state never makes one.
 */
export class TableFiles {
  private opened: Folder | undefined;
  private closed = false;
  /** By file on disk: how many use it. */
  private readonly users = new Map<string, number>();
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

  read(name: string, offset: number, length: number, spare?: Buffer): Buffer {
    return this.folder.read(name, offset, length, spare);
  }

  /** Throws if the disk is short. */
  write(name: string, offset: number, bytes: Uint8Array): void {
    this.folder.claim?.(bytes.length);
    this.folder.write(name, offset, bytes);
  }

  retain(name: string): void {
    this.users.set(name, (this.users.get(name) ?? 0) + 1);
  }

  /** With its last user the file goes: at once, or after a while if a recovery `mayReturn` to it. */
  release(name: string, { mayReturn = false } = {}): void {
    const users = this.users.get(name)! - 1;
    this.users.set(name, users);
    if (users > 0) return;
    if (mayReturn) this.sweepLater();
    else this.remove(name);
  }

  /** Deletes a copy that is damaged or incomplete, whoever uses it. */
  discard(name: string): void {
    try {
      this.opened?.remove(name);
    } catch {
      // It is found again when the folder is next opened.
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
      if (name.endsWith(TABLE_SUFFIX) && !this.users.has(name)) this.users.set(name, 0);
    }
    this.sweepLater();
    return this.opened;
  }

  private remove(name: string): void {
    this.users.delete(name);
    this.discard(name);
  }

  private sweepLater(): void {
    if (this.closed) return;
    this.cancelSweep?.();
    this.cancelSweep = this.clock.after(KEPT_MS, () => {
      for (const [name, users] of this.users) if (users === 0) this.remove(name);
    });
  }
}
