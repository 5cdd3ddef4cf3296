import { existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../src/platform/errors.js';
import { PACKAGE_ROOT } from '../../src/platform/installation.js';
import { onCleanup } from './cleanup.js';

export { freePort } from './ports.js';

export const ROOT = PACKAGE_ROOT;

const POLL_MS = 25;

/** A path in the folder of reference data beside the project. */
export const shared = (...parts: string[]): string => join(ROOT, '..', 'shared', ...parts);

/** The path of an installed program. Debian keeps servers in sbin, which a user's PATH lacks. */
export function findProgram(name: string): string | undefined {
  const folders = [...process.env.PATH!.split(delimiter), '/usr/sbin'];
  return folders.map((folder) => join(folder, name)).find(existsSync);
}

export function programPath(name: string): string {
  const path = findProgram(name);
  if (!path) throw new Error(`${name} is not installed`);
  return path;
}

/** For `skipIf`: whether a program, or the folder `shared`, is absent. An absence is printed, and in CI is an error. */
export function lacks(...needs: string[]): boolean {
  const missing = needs.filter((need) => !(need === 'shared' ? existsSync(shared()) : findProgram(need)));
  if (missing.length === 0) return false;
  if (process.env.FRESHET_NO_SKIPS) throw new Error(`CI must provide ${missing.join(', ')}`);
  console.warn(`Skipping tests that need ${missing.join(', ')}`);
  return true;
}

export function tempDir(): string {
  const dir = mkdtempSync(join(tmpdir(), 'freshet-'));
  onCleanup(() => rmSync(dir, { recursive: true, force: true, maxRetries: 5 }));
  return dir;
}

/** Writes a temporary file, and returns its path. Anything but text is written as JSON. */
export function tempFile(name: string, content: unknown): string {
  const path = join(tempDir(), name);
  writeFileSync(path, typeof content === 'string' ? content : JSON.stringify(content));
  return path;
}

/** Polls until `probe` returns something truthy, and returns that. A probe that throws is tried again. */
export async function until<T>(probe: () => T, timeoutMs = 90_000): Promise<NonNullable<Awaited<T>>> {
  for (const deadline = performance.now() + timeoutMs; ; await sleep(POLL_MS)) {
    let failure = '';
    try {
      const found = await probe();
      if (found) return found;
    } catch (error) {
      failure = `: ${messageOf(error)}`;
    }
    if (performance.now() > deadline) throw new Error(`still waiting for ${probe.toString()}${failure}`);
  }
}
