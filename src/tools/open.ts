import { statSync } from 'node:fs';
import { readdir, readFile } from 'node:fs/promises';
import { join, sep } from 'node:path';
import { CannotOpen, unseal } from '../formats/sealed/sealed.js';
import { unpack } from '../formats/sealed/unpack.js';
import { isPart, joinParts } from '../formats/split-payload.js';
import { FreshetError, Rejection } from '../platform/errors.js';
import { replaceFile } from '../platform/files.js';
import { DirectoryBlobStore } from '../stores/blobs/directory.js';
import { sealKeyIn } from '../stores/keys.js';
import { dataDirFor } from '../api/simulated.js';

export interface OpenedFile {
  path: string;
  /** The name under which the file was sealed. */
  name: string;
  bytes: number;
  cipher: string;
  /** Whether `out` was taken as a folder. */
  intoFolder: boolean;
}

const isFolder = (path: string): boolean => statSync(path, { throwIfNoEntry: false })?.isDirectory() === true;

/** Looks in every topology's folder, those of live runs first. */
async function findBlob(name: string, dataDir: string): Promise<Uint8Array | undefined> {
  const roots = [dataDir, dataDirFor(dataDir, true)].map((folder) => join(folder, 'stores', 'blobs'));
  for (const root of roots.filter(isFolder)) {
    for (const topology of await readdir(root)) {
      const bytes = await new DirectoryBlobStore(join(root, topology)).get(name);
      if (bytes) return bytes;
    }
  }
  return undefined;
}

async function readInput(file: string, dataDir: string): Promise<Uint8Array> {
  if (isFolder(file)) throw new FreshetError(`${file} is a folder: name a sealed file`);
  const bytes = statSync(file, { throwIfNoEntry: false })
    ? await readFile(file)
    : await findBlob(file, dataDir);
  if (bytes) return bytes;
  throw new FreshetError(`there is no file ${file}, and nothing of that name is stored in ${dataDir}`);
}

/** `mosquitto_sub` ends each message that it saves with a newline, which is no part of what was sealed. */
async function unsealSaved(key: Uint8Array, bytes: Uint8Array) {
  try {
    return await unseal(key, bytes);
  } catch (error) {
    if (bytes.at(-1) !== 0x0a) throw error;
    return unseal(key, bytes.subarray(0, -1));
  }
}

/** Decrypts and unpacks `inputs` into `out`, and yields each file once it is written. */
export async function* openSealed(
  inputs: string[],
  out: string,
  dataDir: string,
): AsyncGenerator<OpenedFile> {
  try {
    const parts = await Promise.all(inputs.map((file) => readInput(file, dataDir)));
    if (parts.length > 1 && !parts.every(isPart)) {
      throw new CannotOpen('they are not the parts of one message, so open them one at a time');
    }
    const sealed = await unsealSaved(sealKeyIn(dataDir, { create: false }), joinParts(parts));
    const { isArchive, files } = unpack(sealed);

    const intoFolder = isArchive || isFolder(out) || out.endsWith('/') || out.endsWith(sep);
    if (isArchive && statSync(out, { throwIfNoEntry: false })?.isFile()) {
      throw new FreshetError(`--out ${out} is a file, but an archive needs a folder`);
    }
    for (const { name, bytes } of files) {
      const path = intoFolder ? join(out, name) : out;
      await replaceFile(path, bytes);
      yield { path, name, bytes: bytes.length, cipher: sealed.algorithm, intoFolder };
    }
  } catch (error) {
    if (!(error instanceof CannotOpen || error instanceof Rejection)) throw error;
    throw new FreshetError(`cannot open ${inputs.join(', ')}: ${error.message}`);
  }
}
