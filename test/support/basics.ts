import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onTestFinished, vi } from 'vitest';

export { freePort } from '../../bench/support/ports.js';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** A path in the folder of reference data beside the project. */
export const shared = (...parts) => join(ROOT, '..', 'shared', ...parts);

/** The path of an installed program. Debian keeps servers in sbin, which a user's PATH lacks. */
export function findProgram(name) {
  const folders = [...process.env.PATH.split(delimiter), '/usr/sbin'];
  return folders.map((folder) => join(folder, name)).find(existsSync);
}

/** For `skipIf`: whether a program, or `shared`, is absent. It says so, and in CI it is an error. */
export function lacks(...needs) {
  const missing = needs.filter((need) => !(need === 'shared' ? existsSync(shared()) : findProgram(need)));
  if (missing.length === 0) return false;
  if (process.env.FRESHET_NO_SKIPS) throw new Error(`CI must provide ${missing.join(', ')}`);
  console.warn(`Skipping tests that need ${missing.join(', ')}`);
  return true;
}

/** A folder that is removed when the current test ends. */
export function tempDir() {
  const dir = mkdtempSync(join(tmpdir(), 'freshet-'));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true, maxRetries: 5 }));
  return dir;
}

/** Polls until `probe` gives something truthy, and returns that. */
export function until(probe, timeout = 90_000) {
  return vi.waitFor(
    async () => {
      const found = await probe();
      if (!found) throw new Error(`still waiting for ${probe}`);
      return found;
    },
    { timeout, interval: 25 },
  );
}
