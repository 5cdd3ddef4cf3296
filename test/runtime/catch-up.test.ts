import { expect, test } from 'vitest';
import { CatchUp } from '../../src/runtime/catch-up.js';

/** Sends results that were logged at `inputRate` from time 0, none before `from`. Gives the total wait in ms. */
function waitFor({ results, inputRate, from, batch = 500, rate = 5_000 }) {
  const pace = new CatchUp(rate);
  const loggedAt = (index) => (1_000 * index) / inputRate;
  let [now, waited] = [from, 0];
  for (let sent = 0; sent < results; sent += batch) {
    const last = loggedAt(sent + batch - 1);
    now = Math.max(now, last);
    const wait = Math.max(0, pace.waitMs(now));
    [now, waited] = [now + wait, waited + wait];
    pace.charge(now, batch, loggedAt(sent), last);
  }
  return waited;
}

test('a backlog leaves at the given rate', () => {
  expect(waitFor({ results: 30_000, inputRate: 1_000, from: 30_000 })).toBeCloseTo(5_850);
});

test('a backlog of fast input leaves four times as fast as it came', () => {
  expect(waitFor({ results: 400_000, inputRate: 20_000, from: 20_000 })).toBeCloseTo(4_934, 0);
});

test.each([1, 1_000, 1_000_000])('results that are on time never wait, at %i a second', (inputRate) => {
  for (const batch of [1, 500]) expect(waitFor({ results: 50_000, inputRate, from: 0, batch })).toBe(0);
});

test('the many results of one input do not wait, even after a silence', () => {
  const pace = new CatchUp(5_000);
  pace.charge(0, 1, 0, 0);
  for (let batch = 0; batch < 10; batch++) pace.charge(60_000, 500, 60_000, 60_000);
  expect(pace.waitMs(60_000)).toBeLessThan(0);
});

test('at an infinite rate a backlog does not wait', () => {
  expect(waitFor({ results: 30_000, inputRate: 1_000, from: 30_000, rate: Infinity })).toBe(0);
});
