import { expect, test } from 'vitest';
import { Level } from '../../../src/coordinator/placement/level.js';
import { seededRandom } from '../../../src/platform/random.js';

/** The random arrivals in one second. */
function count(rate, random) {
  let arrivals = 0;
  for (let at = 0; (at -= Math.log(1 - random()) / rate) < 1;) arrivals++;
  return arrivals;
}

test('a level averages out chance, ignores a burst, and follows a shift within three samples', () => {
  const outcomes = Array.from({ length: 200 }, (_, seed) => {
    const [level, random] = [new Level(), seededRandom(seed)];
    for (let second = 0; second < 60; second++) level.add(second === 30 ? 5_000 : count(42, random));
    const steady = level.value;
    for (let second = 0; second < 3; second++) level.add(count(70, random));
    return { isClose: Math.abs(steady / 42 - 1) < 0.05, hasFollowed: level.value > 55 };
  });
  expect(outcomes.filter(({ isClose }) => isClose).length).toBeGreaterThan(180);
  expect(outcomes.filter(({ hasFollowed }) => hasFollowed).length).toBeGreaterThan(180);
});
