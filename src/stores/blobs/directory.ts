import { readdir, readFile, rm, rmdir, stat, unlink } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { codeOf, Rejection } from '../../platform/errors.js';
import { createFile, DRAFT_PREFIX, replaceFile } from '../../platform/files.js';
import type { DatedBlobStore } from '../blob-store.js';
import { type DiskSpace, spaceAt } from '../../log/folder.js';
import { namesOfPaths, pathOfName, pathOfPrefix } from './names.js';

/** A temporary file this old belongs to no running write. */
const ABANDONED_MS = 3_600_000;
const WRITE_ATTEMPTS = 5;

function undefinedIfAbsent(error: unknown): undefined {
  if (['ENOENT', 'ENOTDIR', 'EISDIR'].includes(codeOf(error) ?? '')) return undefined;
  throw error;
}

/** Stores each blob as a file. Several processes may share the folder. */
export class DirectoryBlobStore implements DatedBlobStore {
  private readonly root: string;

  constructor(root: string) {
    this.root = resolve(root);
  }

  put(name: string, bytes: Uint8Array): Promise<void> {
    return this.write(name, (file) => replaceFile(file, bytes));
  }

  putIfAbsent(name: string, bytes: Uint8Array): Promise<boolean> {
    return this.write(name, (file) => createFile(file, bytes));
  }

  async get(name: string): Promise<Uint8Array | undefined> {
    return readFile(this.fileOf(name)).catch(undefinedIfAbsent);
  }

  async list(prefix: string): Promise<string[]> {
    const start = pathOfPrefix(prefix);
    const paths: string[] = [];
    const visit = async (folder: string): Promise<void> => {
      const entries = await readdir(join(this.root, folder), { withFileTypes: true }).catch(
        undefinedIfAbsent,
      );
      for (const entry of entries ?? []) {
        const path = folder + entry.name;
        if (entry.name.startsWith(DRAFT_PREFIX)) await removeIfAbandoned(join(this.root, path));
        else if (!path.startsWith(start)) continue;
        else if (entry.isDirectory()) await visit(`${path}/`);
        else paths.push(path);
      }
    };
    await visit(start.slice(0, start.lastIndexOf('/') + 1));
    return namesOfPaths(paths, prefix);
  }

  async writeTimes(prefix: string): Promise<Map<string, number>> {
    const times = new Map<string, number>();
    for (const name of await this.list(prefix)) {
      const file = await stat(this.fileOf(name)).catch(undefinedIfAbsent);
      if (file) times.set(name, file.mtimeMs);
    }
    return times;
  }

  async delete(name: string): Promise<void> {
    const file = this.fileOf(name);
    await unlink(file).catch(undefinedIfAbsent);
    try {
      for (let folder = dirname(file); folder !== this.root; folder = dirname(folder)) await rmdir(folder);
    } catch {
      // Empty parent folders are removed up to the first that is not empty.
    }
  }

  space(): DiskSpace | undefined {
    try {
      return spaceAt(this.root);
    } catch {
      // The folder is not there yet, or the next write reports what is wrong with it.
      return undefined;
    }
  }

  private fileOf(name: string): string {
    return join(this.root, pathOfName(name));
  }

  private async write<T>(name: string, writeFile: (file: string) => Promise<T>): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await writeFile(this.fileOf(name));
      } catch (error) {
        const code = codeOf(error) ?? '';
        // A concurrent delete may have removed the folder just after it was created.
        if (code === 'ENOENT' && attempt < WRITE_ATTEMPTS) continue;
        const clash = ['EISDIR', 'ENOTDIR', 'EEXIST'].includes(code) && (await stat(this.root)).isDirectory();
        throw clash
          ? new Rejection(`"${name}" would make one name both a blob and a folder of blobs`)
          : error;
      }
    }
  }
}

/** Best effort, so that a read-only store can still be listed. */
async function removeIfAbandoned(draft: string): Promise<void> {
  await stat(draft)
    .then(({ mtimeMs }) => (Date.now() - mtimeMs > ABANDONED_MS ? rm(draft) : undefined))
    .catch(() => undefined);
}
