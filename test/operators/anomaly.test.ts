import fc from 'fast-check';
import { seededRandom } from 'freshet';
import { anomaly, series } from 'freshet/operators';
import { testOperator } from 'freshet/testing';
import { expect, test } from 'vitest';

async function run(values, options?, restartAt = 0) {
  const h = await testOperator(anomaly(options), { keyBy: series, now: 1e9 });
  const readings = values.map((value, time) => ({ sensor: 'a', name: 't', time, value }));
  await h.push(...readings.slice(0, restartAt));
  await h.restart();
  await h.push(...readings.slice(restartAt));
  return h;
}
const events = (h) => h.output.map(({ state, time }) => `${state} ${time}`);
const times = (count, value) => Array(count).fill(value);
function normal(count, seed) {
  const random = seededRandom(seed);
  return Array.from(
    { length: count },
    () => Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random()),
  );
}

test('finds the planted spikes and nothing else, at any scale, quantised or not, across a restart', async () => {
  const signal = fc.record({
    seed: fc.nat(),
    level: fc.constantFrom(0, -18, 1013),
    sigma: fc.constantFrom(0.01, 1, 300),
    step: fc.constantFrom(1e-3, 0.5, 2),
    spikes: fc.uniqueArray(fc.integer({ min: 4, max: 29 }), { maxLength: 5 }),
    restartAt: fc.nat(300),
  });
  const property = fc.asyncProperty(signal, async ({ seed, level, sigma, step, spikes, restartAt }) => {
    const values = normal(300, seed).map((noise) => level + sigma * step * Math.round(noise / step));
    const planted = spikes.map((tenth) => 10 * tenth).sort((a, b) => a - b);
    for (const time of planted) values[time] += (time % 20 ? 25 : -25) * sigma;
    const h = await run(values, undefined, restartAt);
    expect(h.output.filter(({ state }) => state === 'raised').map(({ time }) => time)).toEqual(planted);
  });
  await fc.assert(property, { seed: 20, numRuns: 15 });
});

test.each([
  [0, 1, 50],
  [21.3, 21.4, 30],
  [4.5, 5, 12],
  [4.0625, 4.125, 6],
  [0.002, 0.003, 0.02],
  [1000, 1010, 0],
])('a constant %f may step to %f, but not to %f', async (level, near, far) => {
  const h = await run([...times(60, level), far, level, near, level, far]);
  expect(events(h)).toEqual(['raised 60', 'cleared 61', 'raised 64']);
  expect(h.output.every(({ score, expected }) => Number.isFinite(score) && expected === level)).toBe(true);
});

test.each([2, 50])(
  'a constant with a rounding error in one value of %i is still a constant',
  async (every) => {
    const values = times(60, 0.3).map((value, index) => (index % every === 1 ? 0.1 + 0.2 : value));
    const h = await run([...values, 0.3 + 1e-15, 0.4, 0.3, 9]);
    expect(events(h)).toEqual(['raised 63']);
  },
);

test('a level shift is one incident, and the new level is watched as closely', async () => {
  const values = normal(200, 1).map(
    (noise, time) => noise + (time >= 100 ? 50 : 0) + (time === 135 ? 15 : 0),
  );
  const h = await run(values, undefined, 110);
  expect(events(h)).toEqual(['raised 100', 'cleared 129', 'raised 135', 'cleared 136']);
  expect(h.output[1]).toMatchObject({ kind: 'anomaly', since: 100, alertId: h.output[0].alertId });
});

test('a steady drift and a spike in the warm-up raise nothing', async () => {
  const h = await run(normal(500, 2).map((noise, time) => noise + time + (time === 10 ? 1e6 : 0)));
  expect(h.output).toEqual([]);
});

test('a value that is no number is a dead letter, and stays out of the baseline', async () => {
  const h = await run([...times(5, 1), NaN, 1, 9], { history: 5 });
  expect([events(h), h.rejected.length]).toEqual([['raised 7'], 1]);
});
