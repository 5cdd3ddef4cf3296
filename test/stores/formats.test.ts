// test/fixtures/formats/N holds a remote node's data directory in version N of the formats. Never write it again:
// every later release must open it as it is.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { map } from 'rxjs';
import { expect, it } from 'vitest';
import { Files } from '../../simulation/world/folder.js';
import { World } from '../../simulation/world/world.js';
import { defineOperator, defineSink, defineSource, topology } from '../../src/index.js';
import { ROOT } from '../support/basics.js';

function copyOnto(disk, fixture) {
  for (const entry of readdirSync(fixture, { recursive: true, withFileTypes: true })) {
    if (!entry.isFile()) continue;
    const file = join(entry.parentPath, entry.name);
    const path = `/data/${relative(fixture, file)}`;
    if (!path.includes('/logs/')) disk.blobs.set(path, readFileSync(file));
    else {
      if (!disk.folders.has(dirname(path))) disk.folders.set(dirname(path), new Files());
      disk.folders.get(dirname(path)).write(entry.name, 0, readFileSync(file));
    }
  }
}

it('resumes from the assignment, logs, labels and checkpoint of version 1', async () => {
  const seen = { results: [], messages: [] };
  const source = defineSource('in', {
    open(context) {
      Object.assign(seen, { logId: context.logId, recent: context.recent(), sealKey: context.sealKey });
      void context.accept({ sensor: 'b', n: 8 });
    },
  });
  const add = ({ state }) =>
    map(({ n }) =>
      state
        .get()
        .set('total', state.get().get('total') + n)
        .get('total'),
    );
  const sum = defineOperator('sum', { state: { ttlMs: Infinity }, implementations: { plain: add } });
  const sink = defineSink('out', {
    open: () => ({ write: async (batch) => void seen.results.push(...batch) }),
  });
  const world = new World({
    seed: 1,
    trace: (line) => seen.messages.push(line),
    load(code) {
      seen.code = code;
      return topology('sums', (t) =>
        t
          .source('in', source)
          .keyBy(({ sensor }) => sensor)
          .pipe('sum', sum)
          .buffer('spill')
          .sink('out', sink),
      );
    },
  });
  const machine = world.addMachine();
  copyOnto(machine.disk, join(ROOT, 'test/fixtures/formats/1'));
  world.startNode(world.spawn('gateway', machine), machine, { id: 'gateway', tags: [] });
  await world.scheduler.run(5_000);

  expect(seen).toMatchObject({
    code: 'the code of sums',
    logId: 'source01',
    sealKey: Buffer.alloc(32, 2),
    messages: [],
  });
  expect(seen.recent.at(-1)).toEqual({
    value: { sensor: 'a', n: 4, raw: new Float32Array([0.5]) },
    receipt: 3,
  });
  expect(seen.results).toMatchObject([
    { value: 2, key: 'b', id: 'source01-1', now: 1_700_000_000_001 },
    { value: 5, key: 'a', id: 'source01-2', now: 1_700_000_000_002 },
    { value: 10, key: 'b' },
  ]);
});
