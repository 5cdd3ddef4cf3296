import { closeSync, fstatSync, openSync, read, readSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { codeOf, FreshetError } from '../../platform/errors.js';
import type { ArchivedFile } from './archive.js';

const CHUNK_BYTES = 2 ** 18;

const readAsync = promisify(read);

/** Something changed while the snapshot was being taken, so it must be taken again. */
export class Changed extends Error {}

/** A file as it was when it was opened. It stays readable after it is renamed, replaced or deleted. */
export class OpenFile implements ArchivedFile {
  readonly mode: number;
  readonly mtime: Date;
  readonly inode: number;
  readonly content = { [Symbol.asyncIterator]: () => this.chunks() };
  size: number;
  /** If the file is truncated later, the rest reads as zeroes instead of failing. */
  mayShrink = false;

  constructor(
    public path: string,
    readonly descriptor: number,
  ) {
    const { mode, mtime, size, ino } = fstatSync(descriptor);
    [this.mode, this.mtime, this.size, this.inode] = [mode & 0o777, mtime, size, ino];
  }

  /** Takes in what has been appended since the file was opened. */
  extend(): this {
    this.size = fstatSync(this.descriptor).size;
    return this;
  }

  readWhole(): Buffer {
    const bytes = Buffer.alloc(this.size);
    return bytes.subarray(0, readSync(this.descriptor, bytes, 0, this.size, 0));
  }

  private async *chunks(): AsyncGenerator<Uint8Array> {
    for (let offset = 0; offset < this.size;) {
      const chunk = Buffer.alloc(Math.min(CHUNK_BYTES, this.size - offset));
      const { bytesRead } = await readAsync(this.descriptor, chunk, 0, chunk.length, offset);
      if (bytesRead === 0 && !this.mayShrink)
        throw new FreshetError(`${this.path} was cut short during the backup: try again`);
      offset += bytesRead || chunk.length;
      yield chunk.subarray(0, bytesRead || chunk.length);
    }
  }
}

/** Holds files open, which keeps their contents without copying them or troubling the process that owns them. */
export class OpenFiles {
  private readonly descriptors: number[] = [];

  constructor(readonly root: string) {}

  /** `path` is below `root`. Returns `undefined` if there is no such file. */
  open(path: string, root = this.root): OpenFile | undefined {
    const descriptor = unlessAbsent(() => openSync(join(root, path), 'r'));
    if (descriptor === undefined) return undefined;
    this.descriptors.push(descriptor);
    return new OpenFile(path, descriptor);
  }

  close(): void {
    for (const descriptor of this.descriptors.splice(0)) closeSync(descriptor);
  }
}

export function unlessAbsent<T>(access: () => T): T | undefined {
  try {
    return access();
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
}
