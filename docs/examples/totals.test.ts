import { testTopology } from 'freshet/testing';
import { expect, test } from 'vitest';
import energy from './totals.js';

const HOUR = 3_600_000;
const start = Date.UTC(2026, 2, 30);

test("a report that comes late amends its hour's total", async () => {
  const t = await testTopology(energy, { now: start + HOUR });
  const report = (minute: number) => t.publish('meters/barn', { time: start + minute * 60_000, energy: 250 });
  for (const minute of [0, 15, 45, 60]) await report(minute);
  await t.advance(60_000);
  await report(30);
  await t.advance(60_000);

  expect(t.output('totals')).toMatchObject([
    { key: 'meters/barn', start, revision: 0, sum: 0.75 },
    { key: 'meters/barn', start, revision: 1, sum: 1 },
  ]);
});
