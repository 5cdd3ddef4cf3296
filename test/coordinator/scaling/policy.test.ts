import { describe, expect, it } from 'vitest';
import { Dice } from '../../../simulation/world/dice.js';
import { KEY_GROUPS } from '../../../src/api/keys.js';
import { overloadsIn } from '../../../src/coordinator/scaling/overloads.js';
import { Pacing } from '../../../src/coordinator/scaling/pacing.js';
import { scaleIn, scaleOut } from '../../../src/coordinator/scaling/policy.js';

const waits = (serviceMs) => ({ serviceMs, mainThreadMs: 0, concurrency: 1 });
const computes = (ms) => ({ serviceMs: ms, mainThreadMs: ms });

/** A chain of steps `s0`, `s1`… on node `a`. */
function chain(rate, steps, threadUse = 0) {
  const units = steps.map(({ instances = 1, ...step }, i) => ({
    id: `s${i}`,
    inputs: [{ from: i ? `s${i - 1}` : 'in' }],
    nodes: Array(instances).fill('a'),
    throughput: 0,
    selectivity: 1,
    ...step,
  }));
  return { offered: new Map([['in', rate]]), units, threadUse: new Map([['a', threadUse]]) };
}

const sizes = (decide, region, limits = () => ({})) =>
  Object.fromEntries(
    [...decide(region, ({ id }) => ({ min: 1, max: 32, threads: 1, ...limits(id) }))].map(
      ([id, { instances }]) => [id, instances],
    ),
  );

/** One key has this share of the input, and the rest is even. */
const hot = (share) => ({
  groups: Array.from({ length: KEY_GROUPS }, (_, group) => (group ? (1 - share) / (KEY_GROUPS - 1) : share)),
  hottest: { key: 'pump', share },
});

describe('the policy', () => {
  it('sizes a step behind a bottleneck in the same decision', () => {
    const region = chain(140, [
      { service: waits(20), selectivity: 3 },
      { service: waits(10) },
      { service: waits(1) },
    ]);
    expect(sizes(scaleOut, region)).toEqual({ s0: 4, s1: 6 });
  });

  it('sizes a step only for what a fixed step before it lets through', () => {
    const region = chain(400, [{ service: waits(20) }, { service: waits(10) }]);
    expect(sizes(scaleOut, region, (id) => (id === 's0' ? { max: 1 } : {}))).toEqual({});
    expect(overloadsIn(region)).toMatchObject([{ unit: 's0', cause: 'calls' }]);
  });

  it('gives a computing step more instances only if they get threads of their own', () => {
    const region = chain(260, [{ service: computes(5), throughput: 190 }], 0.95);
    expect([1, 2, 8].map((threads) => sizes(scaleOut, region, () => ({ threads })))).toEqual([
      {},
      { s0: 2 },
      { s0: 2 },
    ]);
    expect(overloadsIn(region)).toMatchObject([{ unit: 's0', cause: 'main-thread', node: 'a' }]);
  });

  it('does not blame calls that a full main thread has made slow', () => {
    const region = chain(260, [{ service: computes(5), throughput: 190 }, { service: waits(30) }], 0.95);
    expect(sizes(scaleOut, region)).toEqual({});
    expect(overloadsIn(region).map(({ cause }) => cause)).toEqual(['main-thread']);
  });

  it('leaves one hot key alone, and clears its instance of others while that helps', () => {
    const withKey = (share, rate) => chain(rate, [{ service: waits(20), keys: hot(share) }]);
    expect(sizes(scaleOut, withKey(0.97, 140))).toEqual({});
    expect(overloadsIn(withKey(0.97, 140))).toMatchObject([
      { cause: 'hot-key', message: expect.stringContaining('"pump"') },
    ]);
    expect(sizes(scaleOut, withKey(0.4, 100))).toEqual({ s0: 8 });
  });

  it('keeps up on at most twice the instances needed, and then changes nothing', () => {
    const dice = new Dice(1);
    for (let trial = 0; trial < 500; trial++) {
      const [load, service] = [dice.between(0.1, 20), waits(dice.between(1, 500))];
      const at = (instances) => chain((1_000 * load) / service.serviceMs, [{ service, instances }]);
      const { s0: instances = 1 } = sizes(scaleOut, at(1));
      expect(instances).toBeGreaterThanOrEqual(load);
      expect(instances).toBeLessThanOrEqual(load <= 1 ? 1 : 2 * Math.ceil(load));
      expect([sizes(scaleOut, at(instances)), sizes(scaleIn, at(instances))]).toEqual([{}, {}]);
    }
  });

  it('scales in as far as the minimum', () => {
    const region = chain(10, [{ service: waits(20), instances: 8 }]);
    expect([1, 3].map((min) => sizes(scaleIn, region, () => ({ min })))).toEqual([{ s0: 1 }, { s0: 3 }]);
  });
});

it('waits twice as long after each scale-in that was a mistake', () => {
  const pacing = new Pacing();
  let now = 0;
  const waited = Array.from({ length: 7 }, () => {
    pacing.onScaleOut(now);
    const since = now;
    while (!pacing.dueScaleIn(now, { instances: 1 })) now += 1_000;
    return (now - since) / 1_000;
  });
  expect(waited).toEqual([30, 60, 120, 240, 480, 600, 600]);
});
