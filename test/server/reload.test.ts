import { mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { nextSavedVersion } from '../../src/server/job/reload.js';
import { rollbackVersion } from '../../src/server/job/version.js';

const { read } = vi.hoisted(() => ({ read: vi.fn() }));
vi.mock('../../src/server/topology-file.js', () => ({ readTopology: read }));
vi.mock('../../src/server/job/version.js', async (original) => ({
  ...(await original()),
  createVersion: (file, config) => ({ ...file, config }),
}));

async function next(current, waitMs) {
  const watching = new AbortController();
  const version = nextSavedVersion(current, () => {}, watching.signal);
  return Promise.race([version, sleep(waitMs, undefined, { ref: false })]).finally(() => watching.abort());
}

/** Saves a second version while the first is watched. */
async function twoVersions() {
  const folder = mkdtempSync(join(tmpdir(), 'freshet-reload-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const file = join(folder, 'mine.ts');
  read.mockImplementation(() => ({
    topology: { name: 'mine' },
    bundle: { file, code: readFileSync(file, 'utf8') },
    files: [file],
    config: {},
    changedAt: new Map([[file, statSync(file).ctimeMs]]),
  }));
  writeFileSync(file, 'v1');
  const first = read();
  const saved = next(first, 3_000);
  await sleep(300);
  writeFileSync(file, 'v2');
  return { file, first, second: await saved };
}

test('a save between one execution and the next is deployed', async () => {
  const { file, second } = await twoVersions();
  await sleep(20);
  writeFileSync(file, 'v3');
  expect((await next(second, 1_000))?.bundle.code).toBe('v3');
});

test('a rollback does not deploy the failed version again', async () => {
  const { first, second } = await twoVersions();
  expect(second.bundle.code).toBe('v2');
  expect(await next(rollbackVersion(first, second), 300)).toBeUndefined();
});
