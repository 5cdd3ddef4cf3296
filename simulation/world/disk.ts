import { basename, dirname } from 'node:path';
import type { BlobStore } from '../../src/stores/blob-store.js';
import type { Folder } from '../../src/log/folder.js';
import type { Dice } from './dice.js';
import { Files, NO_BYTES } from './folder.js';
import type { Process } from './process.js';

const noSpace = (): Error => Object.assign(new Error('no space left on device'), { code: 'ENOSPC' });

/** One machine's disk, which outlives its processes. */
export class Disk {
  full = false;
  /** The chance that a call on blobs reports a time-out, whether or not it took effect. */
  flakiness = 0;
  readonly folders = new Map<string, Files>();
  readonly blobs = new Map<string, Uint8Array>();
  private readonly locks = new Map<string, Process>();

  constructor(private readonly dice: Dice) {}

  /** Source logs lose only their tails: a hole is an allowed loss, but the oracle could not predict the results. */
  cutPower(): void {
    for (const [path, files] of this.folders) files.cutPower(this.dice, basename(path).startsWith('source-'));
  }

  /** Where the oldest segment of the log in the folder of this name starts. */
  firstPositionOf(log: string): number {
    const [, files] = [...this.folders].find(([path]) => basename(path) === log)!;
    return parseInt([...files.current.keys()].filter((name) => name.endsWith('.log')).sort()[0]!, 10);
  }

  listFolders(path: string): string[] {
    if (this.folders.has(path)) return [...this.folders.get(path)!.current.keys()];
    return [...this.folders.keys()].filter((name) => dirname(name) === path).map((name) => basename(name));
  }

  rename(from: string, to: string): void {
    this.folders.set(to, this.folders.get(from)!);
    this.folders.delete(from);
  }

  remove(path: string): void {
    this.folders.delete(path);
    for (const entries of [this.folders, this.blobs]) {
      for (const name of entries.keys()) if (name.startsWith(`${path}/`)) entries.delete(name);
    }
  }

  openFolder(process: Process, path: string): Folder {
    if (this.locks.get(path)?.alive) throw new Error(`a node is already running on ${path}`);
    if (process.alive) this.locks.set(path, process);
    const files = this.folders.get(path) ?? this.folders.set(path, new Files()).get(path)!;
    const contentOf = (name: string): Buffer => files.current.get(name) ?? NO_BYTES;
    return {
      path,
      list: () => [...files.current.keys()],
      size: (name) => contentOf(name).length,
      read: (name, offset, length) => contentOf(name).subarray(offset, offset + length),
      write: (name, offset, bytes) => {
        if (!process.alive) return;
        const lacksRoom = this.full && offset + bytes.length > contentOf(name).length;
        const isWhole = process.mayAct() && !lacksRoom;
        // A write in place is within one sector, and cannot be torn.
        if (!isWhole && offset < contentOf(name).length) return;
        files.write(
          name,
          offset,
          isWhole ? bytes : bytes.subarray(0, this.dice.integer(0, bytes.length - 1)),
        );
        if (lacksRoom) throw noSpace();
      },
      truncate: (name, length) => process.mayAct() && files.truncate(name, length),
      rename: (from, to) => process.mayAct() && files.rename(from, to),
      remove: (name) => process.mayAct() && files.current.delete(name),
      sync: async (names) => {
        const finish = files.beginSync(names);
        await process.sleep(this.latencyMs());
        if (process.mayAct()) finish();
      },
      close: () => process.alive && this.locks.delete(path),
    };
  }

  openBlobs(process: Process, path: string): BlobStore {
    const { blobs, dice } = this;
    const root = `${path}/`;
    const call = async <T>(effect: () => T): Promise<T> => {
      await process.sleep(this.latencyMs());
      const timesOut = dice.chance(this.flakiness);
      const result = process.mayAct() && (!timesOut || dice.chance(0.5)) ? effect() : undefined;
      await process.sleep(this.latencyMs());
      if (timesOut) throw new Error('the store timed out');
      return result as T;
    };
    const put = (name: string, bytes: Uint8Array): true => {
      if (this.full) throw noSpace();
      blobs.set(root + name, bytes);
      return true;
    };
    const list = (prefix: string): string[] =>
      [...blobs.keys()]
        .filter((name) => name.startsWith(root + prefix))
        .map((name) => name.slice(root.length));
    return {
      put: (name, bytes) => call(() => void put(name, bytes)),
      putIfAbsent: (name, bytes) => call(() => !blobs.has(root + name) && put(name, bytes)),
      get: (name) => call(() => blobs.get(root + name)),
      list: (prefix) => call(() => list(prefix).sort()),
      delete: (name) => call(() => void blobs.delete(root + name)),
    };
  }

  private latencyMs(): number {
    return this.dice.between(0, 2);
  }
}
