import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { bundleFile, importBundle } from '../../src/api/bundle.js';
import { nextSavedVersion } from '../../src/server/job/reload.js';
import { createVersion } from '../../src/server/job/version.js';
import { readTopology } from '../../src/server/topology-file.js';
import { tempDir } from '../support/basics.js';
import { freshet } from '../support/cli.js';
import { startRun } from '../support/run.js';

function project(files) {
  const folder = tempDir();
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  return join(folder, 'main.ts');
}

const main = (first, step = `'step', map((x) => x)`) => `${first}
import { topology } from 'freshet'; import { fromMqtt, toMqtt } from 'freshet/operators'; import { filter, map } from 'rxjs';
const simulate = { rate: 50, start: () => () => ({ topic: 'in/a', payload: Buffer.from('1') }) };
export default topology('mine', (t) => t.source('in', fromMqtt('in/#'))
  .pipe(${step})
  .sink('out', toMqtt()), { simulate });`;

const USE = `import { word } from 'outer'; if (word !== 'hello') throw new Error('not read');`;

/** `outer` passes on what its own dependency reads from the file at `path`. */
const packages = (path) => ({
  'node_modules/outer/package.json': '{}',
  'node_modules/outer/index.js': `Object.assign(exports, { word: require('inner') });`,
  'node_modules/outer/node_modules/inner/word': 'hello',
  'node_modules/outer/node_modules/inner/index.js': `module.exports = require('fs').readFileSync(${path}, 'utf8');`,
});

test.each([`__dirname + '/word'`, `__filename.replace('index.js', 'word')`, `require.resolve('./word')`])(
  'a package that reads %s loads',
  async (path) => {
    const { code, stderr } = await freshet(['check', project({ 'main.ts': main(USE), ...packages(path) })]);
    expect([code, stderr]).toEqual([0, '']);
  },
);

test('so does an ES module that reads its own file', async () => {
  const file = project({
    'main.ts': main(USE),
    'node_modules/outer/package.json': '{"type":"module","exports":{"import":"./index.js"}}',
    'node_modules/outer/word': 'hello',
    'node_modules/outer/index.js': `import fs from 'fs'; export const word = fs.readFileSync(new URL('word', import.meta.url), 'utf8');`,
  });
  expect((await freshet(['check', file])).code).toBe(0);
});

test('so does a package whose optional import is not installed', async () => {
  const files = { 'main.ts': main(USE), ...packages(`__dirname + '/word'`) };
  files['node_modules/outer/index.js'] += `exports.lock = () => import('absent');`;
  expect((await freshet(['check', project(files)])).code).toBe(0);
});

test('nodes and profiling load such a package, and the status says what a step filtered', async () => {
  const step = `'step', filter(() => word !== 'hello')`;
  const file = project({ 'main.ts': main(USE, step), ...packages(`__dirname + '/word'`) });
  const run = await startRun(file, ['--simulate', '--nodes', '2']);
  await run.until(({ tasks }) => tasks.some(({ id, filtered }) => id === 'step#0' && filtered > 0));
  expect(run.stderr).not.toMatch(/profil|error/);
});

test('a package is bundled unless it is listed, and a node that lacks it names it', async () => {
  const files = {
    'main.ts': main(USE),
    'node_modules/outer/package.json': '{}',
    'node_modules/outer/index.js': `exports.word = 'hello'; // not __dirname`,
  };
  expect((await bundleFile(project(files))).bundle.externals).not.toContain('outer');
  const file = project({ ...files, 'package.json': '{"freshet":{"external":["outer"]}}' });
  const { bundle } = await bundleFile(file);
  const elsewhere = { ...bundle, file: join(tempDir(), 'main.ts') };
  await expect(importBundle(elsewhere)).rejects.toThrow('the package "outer" is not installed here');
});

test.each([
  [{ 'main.ts': main(`\n\nthrow new Error('one\\ntwo');`) }, /main\.ts:3:\d+: one\n {2}\| two\n/],
  [{ 'main.ts': main(`import './my lib.ts';`), 'my lib.ts': `\nJSON.parse('{');` }, /my lib\.ts:2:\d+: /],
  [{ 'main.ts': main('', `'step', map((x) => x), { parallelism: 0 }`) }, /main\.ts:5:\d+: step "step": bad/],
  [{ 'main.ts': main(`import { plot } from 'freshet/operators';`, `'step', plot({ a: 1 })`) }, /main\.ts:5:/],
  [{ 'main.ts': main(`\nimport { nope } from 'freshet'; nope();`) }, /main\.ts:2:\d+: .*nope/],
])('a throw while loading is reported with its place (%#)', async (files, message) => {
  expect((await freshet(['check', project(files)])).stderr).toMatch(message);
});

test('--watch deploys a save made during the first start', async () => {
  const file = project({ 'main.ts': main('') });
  const first = createVersion(await readTopology(file), { dataDir: tempDir() });
  writeFileSync(file, main('', `'saved', map((x) => x)`));
  const next = await nextSavedVersion(first, () => {}, AbortSignal.timeout(20_000));
  expect(next?.topology.steps[1].name).toBe('saved');
});
