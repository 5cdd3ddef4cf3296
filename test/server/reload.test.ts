import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { nextSavedVersion } from '../../src/server/job/reload.js';
import { createVersion } from '../../src/server/job/version.js';
import { readTopology } from '../../src/server/topology-file.js';
import { tempDir } from '../support/basics.js';

const save = (file, sink) =>
  writeFileSync(
    file,
    `import { topology } from 'freshet';
     import { fromMqtt, toMqtt } from 'freshet/operators';
     export default topology('mine', (t) => t.source('in', fromMqtt('in/#')).sink('${sink}', toMqtt()));`,
  );

const sinkOf = (version) => version.topology.steps.at(-1).name;

/** A build that has begun within `waitMs` is awaited. */
const next = (current, waitMs = 30_000) =>
  nextSavedVersion(current, (_, message) => expect.fail(message), AbortSignal.timeout(waitMs));

/** Saves a second version while the first is watched. */
async function twoVersions() {
  const dataDir = tempDir();
  const file = join(dataDir, 'mine.ts');
  save(file, 'v1');
  const first = createVersion(await readTopology(file), { dataDir, nodeCount: 1 });
  const saved = next(first);
  save(file, 'v2');
  return { file, first, second: await saved };
}

test('a save between one execution and the next is deployed', async () => {
  const { file, second } = await twoVersions();
  save(file, 'v3');
  expect(sinkOf(await next(second))).toBe('v3');
});

test('a saved version is deployed only once', async () => {
  const { second } = await twoVersions();
  expect(sinkOf(second)).toBe('v2');
  expect(await next(second, 300)).toBeUndefined();
});
