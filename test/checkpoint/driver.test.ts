import { map } from 'rxjs';
import { expect, it } from 'vitest';
import { defineOperator } from '../../src/index.js';
import { simulatedSite } from '../support/site.js';

const count = defineOperator('count', {
  state: {},
  implementations: { plain: ({ state }) => map(() => (state.set((state.get() ?? 0) + 1), state.get())) },
});

it('does not take stops behind a stalled sink for crashes', async () => {
  const site = simulatedSite((input) => input.pipe('count', count));
  site.isSinkUp = false;
  site.send('reading');
  for (let stops = 0; stops < 8; stops++) {
    await site.start();
    await site.stop();
  }
  site.isSinkUp = true;
  await site.start();
  expect([site.results, site.rejected]).toEqual([[1], []]);
});

it('ends a run whose checkpoint has become corrupt, and the next one loses nothing', async () => {
  const site = simulatedSite((input) => input.pipe('count', count));
  await site.start();
  for (const reading of 'abc') {
    site.send(reading);
    await site.pass(3_000);
  }
  const { blobs } = site.disk;
  const newest = [...blobs.keys()]
    .filter((name) => name.includes('/checkpoints/'))
    .sort()
    .at(-1);
  blobs.set(newest, Buffer.from('rubbish'));
  site.killNode();
  site.startNode();
  await site.pass(20_000);
  expect(site.failure).toMatch(/is corrupt: start again/);

  await site.stop();
  site.send('d');
  await site.start();
  expect(site.results).toEqual([1, 2, 3, 3, 4]);
});

it('counts nothing twice when a source goes to another disk and returns', async () => {
  const site = simulatedSite((input) => input.pipe('count', count));
  for (const machine of [undefined, site.addMachine(), undefined]) {
    site.send('reading');
    await site.start(machine);
    await site.stop();
  }
  expect(site.results).toEqual([1, 2, 3]);
  expect(site.lines.filter((line) => /coordinator.*not the one that was last read/.test(line))).toHaveLength(
    1,
  );
});

it('refuses to remove a buffer that still holds records', async () => {
  const site = simulatedSite((input) => input.pipe('count', count).buffer('spill'));
  site.isSinkUp = false;
  for (const reading of 'abc') site.send(reading);
  await site.start();
  await site.stop();
  site.build = (input) => input.pipe('count', count);
  await site.start();
  expect(site.failure).toMatch(/"spill" leaves 3 unread records/);
});
