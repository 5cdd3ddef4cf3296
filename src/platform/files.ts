// Atomic file writes, which survive a crash, a power cut or a full disk whole or not at all. Each writes a draft beside
// its target, syncs it, renames or links it, and syncs the folder. Missing folders are created.
import { randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { link, mkdir, open, rename, rm } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { codeOf } from './errors.js';

type Content = Uint8Array | string;

export interface WriteOptions {
  /** The file's permissions, which apply from the first byte. Use 0o600 for a secret. */
  mode?: number;
}

/** The prefix of an unfinished file's name. Only a crash leaves such a file behind. */
export const DRAFT_PREFIX = '.draft-';

const draftBeside = (path: string): string =>
  join(dirname(path), DRAFT_PREFIX + randomBytes(8).toString('hex'));

/** Windows and some network file systems cannot sync a folder. */
function unlessUnsupported(error: unknown): void {
  if (!['EINVAL', 'ENOTSUP', 'EPERM', 'EISDIR'].includes(codeOf(error) ?? '')) throw error;
}

/** The folders that gained an entry when `mkdir` made everything from `firstMade` down to `folder`. */
function* parentsOfNew(folder: string, firstMade: string | undefined): Iterable<string> {
  if (firstMade === undefined) return;
  for (let made = folder; made.length >= firstMade.length; made = dirname(made)) yield dirname(made);
}

/** Syncs a folder, so that files created, renamed or deleted in it stay so after a power cut. */
export async function syncFolder(folder: string): Promise<void> {
  try {
    const handle = await open(folder, 'r');
    await handle.sync().finally(() => handle.close());
  } catch (error) {
    unlessUnsupported(error);
  }
}

export function syncFolderSync(folder: string): void {
  try {
    const fd = fs.openSync(folder, 'r');
    try {
      fs.fsyncSync(fd);
    } finally {
      fs.closeSync(fd);
    }
  } catch (error) {
    unlessUnsupported(error);
  }
}

/** Creates a folder and any missing parents, so that they survive a power cut. */
export async function makeFolder(path: string): Promise<void> {
  const folder = resolve(path);
  for (const parent of parentsOfNew(folder, await mkdir(folder, { recursive: true }))) {
    await syncFolder(parent);
  }
}

export function makeFolderSync(path: string): void {
  const folder = resolve(path);
  for (const parent of parentsOfNew(folder, fs.mkdirSync(folder, { recursive: true }))) {
    syncFolderSync(parent);
  }
}

async function publish(path: string, content: Content, { mode }: WriteOptions, name: typeof rename) {
  await makeFolder(dirname(path));
  const draft = draftBeside(path);
  try {
    const file = await open(draft, 'wx', mode);
    try {
      await file.writeFile(content);
      await file.sync();
    } finally {
      await file.close();
    }
    await name(draft, path);
  } finally {
    await rm(draft, { force: true });
  }
  await syncFolder(dirname(path));
}

function publishSync(path: string, content: Content, { mode }: WriteOptions, name: typeof fs.renameSync) {
  makeFolderSync(dirname(path));
  const draft = draftBeside(path);
  try {
    const fd = fs.openSync(draft, 'wx', mode);
    try {
      fs.writeFileSync(fd, content);
      fs.fsyncSync(fd);
    } finally {
      fs.closeSync(fd);
    }
    name(draft, path);
  } finally {
    fs.rmSync(draft, { force: true });
  }
  syncFolderSync(dirname(path));
}

function falseIfTaken(error: unknown): false {
  if (codeOf(error) === 'EEXIST' && (error as NodeJS.ErrnoException).syscall === 'link') return false;
  throw error;
}

/** Writes or replaces a file. A reader sees either the old content or the new. */
export function replaceFile(path: string, content: Content, options: WriteOptions = {}): Promise<void> {
  return publish(path, content, options, rename);
}

export function replaceFileSync(path: string, content: Content, options: WriteOptions = {}): void {
  publishSync(path, content, options, fs.renameSync);
}

/** Creates a file unless it exists, and returns whether it did. If processes race, exactly one succeeds. */
export function createFile(path: string, content: Content, options: WriteOptions = {}): Promise<boolean> {
  return publish(path, content, options, link).then(() => true, falseIfTaken);
}

export function createFileSync(path: string, content: Content, options: WriteOptions = {}): boolean {
  try {
    publishSync(path, content, options, fs.linkSync);
    return true;
  } catch (error) {
    return falseIfTaken(error);
  }
}

/** `path`, or else the nearest folder above it that exists. */
export const nearestFolder = (path: string): string =>
  fs.existsSync(path) ? path : nearestFolder(dirname(path));
