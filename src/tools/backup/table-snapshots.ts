import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { EmbeddedTable } from '../../stores/tables/embedded.js';
import type { OpenFile, OpenFiles } from './open-files.js';
import { filesBelow } from './survey.js';

/** Copies of the embedded tables. LMDB changes its file in place, so each is copied to `scratch` from one transaction. */
export class TableSnapshots {
  private readonly copies: Promise<void>[] = [];

  private constructor(
    private readonly files: OpenFiles,
    readonly folders: string[],
    private readonly scratch: string,
  ) {}

  static async prepare(files: OpenFiles, folders: string[], scratch: string): Promise<TableSnapshots> {
    for (const folder of folders) {
      await rm(join(scratch, folder), { recursive: true, force: true });
      await mkdir(join(scratch, folder), { recursive: true });
    }
    return new TableSnapshots(files, folders, scratch);
  }

  /** Fixes what the copies will hold, without waiting for them. */
  async take(): Promise<void> {
    for (const folder of this.folders) {
      const { done } = await EmbeddedTable.beginCopy(
        join(this.files.root, folder),
        join(this.scratch, folder),
      );
      this.copies.push(done);
    }
  }

  async contents(): Promise<OpenFile[]> {
    const { files, folders, scratch } = this;
    await Promise.all(this.copies);
    return folders
      .flatMap((folder) => [...filesBelow(scratch, folder)])
      .map((path) => files.open(path, scratch)!);
  }

  /** Resolves once nothing is being written to `scratch`. */
  async settled(): Promise<void> {
    await Promise.allSettled(this.copies);
  }
}
