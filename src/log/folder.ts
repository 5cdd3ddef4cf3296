import * as fs from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { syncFolder } from '../platform/files.js';
import { lockFolder } from '../platform/lock.js';

/** The file operations that a log needs, so that a simulation can stand in for the disk. */
export interface Folder {
  readonly path: string;
  /** What logs leave free on this disk, if its size is known. */
  headroom?(): number | undefined;
  list(): string[];
  size(name: string): number;
  /** Returns fewer than `length` bytes at the end of the file. The result may be a view of `spare`. */
  read(name: string, offset: number, length: number, spare?: Buffer): Buffer;
  /** Call before a write that makes a file longer. Throws if the disk cannot spare `length` bytes. */
  claim?(length: number): void;
  /** How many bytes of history must be deleted to leave enough of the disk free. */
  shortfall?(): number;
  /** Creates the file if need be. */
  write(name: string, offset: number, bytes: Uint8Array): void;
  truncate(name: string, length: number): void;
  rename(from: string, to: string): void;
  remove(name: string): void;
  /** Makes the files, and their names, survive a power cut. Calls must not overlap. */
  sync(names: readonly string[]): Promise<void>;
  close(): void;
}

export interface DiskSpace {
  free: number;
  /** What logs leave free, for the checkpoints that trim them. */
  headroom: number;
}

/** A log writes one segment, reads another, and keeps its metadata file open. */
const MAX_OPEN_FILES = 4;
/** Only a checkpoint can trim a log, so logs leave room for a checkpoint: this much, or this share of a small disk. */
const HEADROOM = { bytes: 64 * 2 ** 20, share: 1 / 16 };
/** Other logs share the disk, so each checks the free space again after writing this share of the headroom. */
const RECHECK_SHARE = 1 / 16;
/** History leaves this much free, or this share of a small disk, so it is deleted long before a log runs short. */
const HISTORY_HEADROOM = { bytes: 2 * 2 ** 30, share: 1 / 4 };

const fdatasync = promisify(fs.fdatasync);

/** How many bytes of history must be deleted from the disk that holds `path`. */
export function shortfallAt(path: string): number {
  const { bsize, blocks, bavail } = fs.statfsSync(path);
  return Math.max(
    0,
    Math.min(HISTORY_HEADROOM.bytes, HISTORY_HEADROOM.share * blocks * bsize) - bavail * bsize,
  );
}

/** Returns `undefined` for a file system that reports no size. */
export function spaceAt(path: string): DiskSpace | undefined {
  const { bsize, blocks, bavail } = fs.statfsSync(path);
  if (blocks === 0) return undefined;
  return { free: bavail * bsize, headroom: Math.min(HEADROOM.bytes, HEADROOM.share * blocks * bsize) };
}

export class DiskFolder implements Folder {
  private readonly descriptors = new Map<string, number>();
  private readonly unlock: () => void;
  /** Descriptors in use by a sync. Only that sync may close them, or their numbers could be reused for other files. */
  private readonly syncing = new Set<number>();
  /** True at first, because the previous process may not have synced the folder. */
  private namesChanged = true;
  /** How much may be written before the free space is checked again. */
  private claimed = 0;
  /** The free space beyond the headroom, when it was last measured. */
  private spare = 0;

  constructor(
    readonly path: string,
    /** The multiple of the headroom that this folder leaves free. A higher factor stops writing sooner. */
    private readonly headroomFactor = 1,
    private readonly maxOpenFiles = MAX_OPEN_FILES,
  ) {
    this.unlock = lockFolder(path, 'a node');
  }

  list(): string[] {
    return fs.readdirSync(this.path);
  }

  size(name: string): number {
    return fs.statSync(join(this.path, name)).size;
  }

  read(name: string, offset: number, length: number, spare?: Buffer): Buffer {
    const bytes = spare && spare.length >= length ? spare : Buffer.allocUnsafe(length);
    return bytes.subarray(0, fs.readSync(this.descriptor(name), bytes, 0, length, offset));
  }

  claim(length: number): void {
    if (length > this.claimed) {
      const headroom = this.measureSpare();
      if (length > this.spare) throw new Error(`the disk that holds ${this.path} is full`);
      this.claimed = Math.min(this.spare, length + RECHECK_SHARE * headroom);
    }
    this.claimed -= length;
  }

  /** Whether `length` bytes could be claimed. A yes may rest on the last claim's measurement. */
  canSpare(length: number): boolean {
    if (length > this.spare) this.measureSpare();
    return length <= this.spare;
  }

  headroom(): number | undefined {
    return spaceAt(this.path)?.headroom;
  }

  shortfall(): number {
    return shortfallAt(this.path);
  }

  write(name: string, offset: number, bytes: Uint8Array): void {
    const descriptor = this.descriptor(name);
    for (let done = 0; done < bytes.length;) {
      done += fs.writeSync(descriptor, bytes, done, bytes.length - done, offset + done);
    }
  }

  truncate(name: string, length: number): void {
    fs.ftruncateSync(this.descriptor(name), length);
  }

  rename(from: string, to: string): void {
    this.closeFile(from);
    fs.renameSync(join(this.path, from), join(this.path, to));
    this.namesChanged = true;
  }

  remove(name: string): void {
    this.closeFile(name);
    fs.rmSync(join(this.path, name), { force: true });
    // The removal must be synced: a segment restored by a power cut would hide the records that reuse its positions.
    this.namesChanged = true;
  }

  async sync(names: readonly string[]): Promise<void> {
    const { namesChanged } = this;
    this.namesChanged = false;
    try {
      for (const name of names) await this.syncFile(name);
      if (namesChanged) await syncFolder(this.path);
    } catch (error) {
      this.namesChanged ||= namesChanged;
      throw error;
    }
  }

  close(): void {
    for (const name of this.descriptors.keys()) this.closeFile(name);
    this.unlock();
  }

  /** Updates `spare`, and returns the headroom that this folder leaves. */
  private measureSpare(): number {
    const space = spaceAt(this.path);
    const headroom = this.headroomFactor * (space?.headroom ?? 0);
    this.spare = (space?.free ?? Infinity) - headroom;
    return headroom;
  }

  private async syncFile(name: string): Promise<void> {
    // A file that was trimmed meanwhile needs no sync.
    if (!this.descriptors.has(name) && !fs.existsSync(join(this.path, name))) return;
    const descriptor = this.descriptor(name);
    this.syncing.add(descriptor);
    try {
      await fdatasync(descriptor);
    } finally {
      this.syncing.delete(descriptor);
      if (this.descriptors.get(name) !== descriptor) fs.closeSync(descriptor);
    }
  }

  private descriptor(name: string): number {
    let descriptor = this.descriptors.get(name);
    if (descriptor === undefined) {
      const [oldest] = this.descriptors.keys();
      if (this.descriptors.size >= this.maxOpenFiles) this.closeFile(oldest!);
      const path = join(this.path, name);
      this.namesChanged ||= !fs.existsSync(path);
      descriptor = fs.openSync(path, fs.constants.O_RDWR | fs.constants.O_CREAT);
      this.descriptors.set(name, descriptor);
    }
    return descriptor;
  }

  private closeFile(name: string): void {
    const descriptor = this.descriptors.get(name);
    if (descriptor !== undefined && !this.syncing.has(descriptor)) fs.closeSync(descriptor);
    this.descriptors.delete(name);
  }
}
