import { expect, it } from 'vitest';
import { Meter } from '../../src/platform/metrics/meter.js';
import { variabilityOf } from '../../src/runtime/moments.js';
import { Sampler } from '../../src/runtime/sampler.js';
import { Tuple } from '../../src/runtime/tuple.js';

/** The variability of arrivals that a step sees, which computes for 5 ms on one tuple after another. */
function arrivalsOf(gaps) {
  let [now, at] = [0, 0];
  const sampler = new Sampler({ monotonic: () => now }, new Meter());
  for (let position = 0; position < 200; position++) {
    at += gaps[position % gaps.length];
    sampler.begin(new Tuple(1, 'key', { log: 'in', position, at }, 0));
    now += 5;
    sampler.end();
  }
  return variabilityOf(sampler.gaps);
}

it('tells uneven arrivals from paced ones, though a busy step takes both at an even pace', () => {
  expect(arrivalsOf([5])).toBeCloseTo(0);
  expect(arrivalsOf([0, 10])).toBeCloseTo(1, 1);
});
