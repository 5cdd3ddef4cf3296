// Key files: 32 random bytes as 64 hex digits, readable by their owner alone. No message here quotes a key.
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { codeOf, FreshetError } from '../platform/errors.js';
import { createFileSync } from '../platform/files.js';

const KEY_BYTES = 32;

/** `origin` says where the text came from, for the error: a path or a variable's name. */
export function parseKey(text: string, origin: string): Buffer {
  const digits = text.trim();
  if (digits.length === KEY_BYTES * 2 && /^[0-9a-f]+$/i.test(digits)) return Buffer.from(digits, 'hex');
  throw new FreshetError(`${origin} does not hold a key: expected ${KEY_BYTES * 2} hex digits`);
}

/** Returns `undefined` if there is no such file. */
export function readKeyFile(path: string): Buffer | undefined {
  try {
    return parseKey(readFileSync(path, 'utf8'), path);
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
}

export const newKey = (): Buffer => randomBytes(KEY_BYTES);

/** Stores a key unless the file exists, and returns the file's key. Processes that race all get the same key. */
export function createKeyFile(path: string, key = newKey()): Buffer {
  createFileSync(path, `${key.toString('hex')}\n`, { mode: 0o600 });
  return parseKey(readFileSync(path, 'utf8'), path);
}

export const sealKeyFileIn = (dataDir: string): string => join(dataDir, 'keys', 'seal.key');

/** Gives a data folder the sealing key of `owner`. A different key that is already there is never replaced. */
export function adoptSealKey(dataDir: string, key: Buffer, owner: string): void {
  const path = sealKeyFileIn(dataDir);
  if ((readKeyFile(path) ?? createKeyFile(path, key)).equals(key)) return;
  throw new FreshetError(
    `${path} is not the sealing key of ${owner}: move it away, or use a new --data-dir, and that key is fetched`,
  );
}

/** The key that seals the output of every topology in a data folder. */
export function sealKeyIn(dataDir: string, { create }: { create: boolean }): Buffer {
  const path = sealKeyFileIn(dataDir);
  const key = readKeyFile(path);
  if (key) return key;
  if (create) return createKeyFile(path);
  throw new FreshetError(`there is no key at ${path}: give the --data-dir of the run that sealed the file`);
}
