import { describe, expect, it } from 'vitest';
import { ClusterClock } from '../../src/worker/cluster-clock.js';
import { seededRandom } from '../../src/platform/random.js';

/** A node whose wall clock is 5 s ahead, and whose crystal gains `drift` of each second. */
function setUp(drift = 0) {
  const world = { time: 1e12, ownOffset: 5_000, coordinatorOffset: 0 };
  const monotonic = () => (world.time - 1e12) * (1 + drift);
  const clock = new ClusterClock({
    now: () => 1e12 + monotonic() + world.ownOffset,
    monotonic,
    after() {},
    defer() {},
  });
  const random = seededRandom(1);
  const beat = (outMs = 0.2 + 20 * random() ** 4, backMs = 0.2 + 20 * random() ** 4) => {
    const sentAt = monotonic();
    const theirNow = (world.time += outMs) + world.coordinatorOffset;
    world.time += backMs;
    clock.measure(sentAt, theirNow);
    world.time += 1_000;
  };
  const beats = (count) => Array.from({ length: count }, () => beat());
  const error = () => Math.abs(clock.now() - world.time - world.coordinatorOffset);
  return { world, clock, beat, beats, error };
}

describe("a node's cluster clock", () => {
  it('is its own until it has heard from a coordinator', () => {
    const { clock, error } = setUp();
    expect([error(), clock.status()]).toEqual([5_000, null]);
  });

  it('corrects a clock that is 5 s off to within 2 ms, and reports the offset', () => {
    const { clock, beats, error } = setUp();
    beats(8);
    expect(error()).toBeLessThan(2);
    expect(clock.status().offset).toBeCloseTo(-5_000, -1);
  });

  it.each([-40e-6, 40e-6])(
    'follows a drift of %d for an hour, within the uncertainty that it states',
    (drift) => {
      const { clock, beat, beats, error } = setUp(drift);
      beats(8);
      for (let second = 0; second < 3_600; second += 10) {
        beats(9);
        beat();
        expect(error()).toBeLessThanOrEqual(Math.min(2, clock.status().uncertainty));
      }
    },
  );

  it('is not misled by one slow, lopsided round trip', () => {
    const { beat, beats, error } = setUp();
    beats(8);
    beat(3_000, 1);
    expect(error()).toBeLessThan(2);
  });

  it("ignores a step of its own clock, and follows one of the coordinator's", () => {
    const { world, beats, error } = setUp();
    beats(8);
    world.ownOffset -= 3_600_000;
    expect(error()).toBeLessThan(2);
    world.coordinatorOffset = -60_000;
    beats(8);
    expect(error()).toBeLessThan(2);
  });
});
