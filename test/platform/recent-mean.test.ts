import { expect, it } from 'vitest';
import { RecentMean } from '../../src/platform/metrics/recent-mean.js';

it('keeps its value while there are no items, and counts time that is reported after its item', () => {
  const mean = new RecentMean();
  expect(mean.value).toBe(0);
  mean.add(0, 2, 0);
  mean.add(1_800, 0, 1_000);
  mean.add(0, 0, 600_000);
  expect(mean.value).toBe(900);
});

it('weighs by items, and forgets old ones', () => {
  const mean = new RecentMean();
  mean.add(900, 9, 0);
  mean.add(0, 1, 0);
  expect(mean.value).toBe(90);
  mean.add(5, 1, 300_000);
  expect(mean.value).toBeCloseTo(5);
});
