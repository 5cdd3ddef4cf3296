// All times here are simulated.
import { describe, expect, it } from 'vitest';
import { seededRandom } from '../../src/platform/random.js';
import { Reasoner, REVIEW_MS } from '../../src/selection/reasoner.js';
import { CODECS, DeviceModel, LEVELS } from './device-model.js';

function settled(rate, options, changes) {
  const device = new DeviceModel(options);
  device.run(15, { rate, ...changes });
  return device;
}

describe('under light load', () => {
  it.each([
    ['no limit on the link', {}, 'jpeg'],
    ['links of 8 Mbit/s', { uplinkMbps: 8, uplinks: 6 }, 'webp'],
    ['links of 1 Mbit/s, where AVIF saves less than it computes,', { uplinkMbps: 1, uplinks: 6 }, 'webp'],
    ['links of 0.5 Mbit/s', { uplinkMbps: 0.5, uplinks: 6 }, 'avif'],
  ])('with %s it takes the least latency', (_, limits, codec) => {
    const device = settled(4, { limits });
    expect(device.using(codec)).toBe(6);
    expect(device.reasoner.overloaded).toBe(false);
  });
});

describe('after a step in load', () => {
  it.each([
    [1, 12, 30],
    [1, 12, 45],
    [1, 20, 60],
    [2, 24, 66],
  ])('on %i core(s), from %i to %i a second and back, it switches within 2 s', (cores, low, high) => {
    const device = settled(low, { cores });
    const rise = device.run(10, { rate: high });
    expect(rise.switches[0]).toMatchObject({
      from: 'webp',
      to: 'jpeg',
      reason: expect.stringMatching(/% of CPU, over the threshold of 85%$/),
    });
    expect(rise.switches[0].afterMs).toBeLessThanOrEqual(2_000);
    const steady = device.run(60);
    expect(steady.switches).toEqual([]);
    expect(steady.cpu).toBeLessThan(85);
    expect(device.backlog).toBe(0);

    const fall = device.run(5, { rate: low });
    expect(fall.switches[0].afterMs).toBeLessThanOrEqual(2_000);
    expect(device.using('webp')).toBe(6);
  });

  it('gives up no more than it must', () => {
    const device = settled(12);
    device.run(15, { rate: 30 });
    expect(device.using('webp')).toBe(4);
  });

  it('makes way for another program, and comes back when that ends', () => {
    const device = settled(20);
    expect(device.run(10, { others: 0.4 }).switches[0].afterMs).toBeLessThanOrEqual(2_000);
    expect(device.run(30)).toEqual({ switches: [], cpu: expect.toSatisfy((cpu) => cpu < 85) });
    expect(device.run(5, { others: 0 }).switches[0].afterMs).toBeLessThanOrEqual(2_000);
    expect(device.using('webp')).toBe(6);
  });

  it('mixes codecs where neither fits both the core and one shared link', () => {
    const device = settled(28, { limits: { uplinkMbps: 12 } });
    expect([device.using('webp'), device.using('jpeg')]).toEqual([5, 1]);
    expect(device.reasoner.overloaded).toBe(false);
  });
});

describe('under steady load', () => {
  const rates = [23, 29, 38];

  it.each(rates)('of %i a second, costs that drift by a fifth cause no switch', (rate) => {
    const cost = (_, now) => 1 + 0.2 * Math.sin(now / 3_000);
    const device = settled(rate, {}, { cost });
    device.run(15);
    expect(device.run(180).switches).toEqual([]);
  });

  it.each(rates)('of %i a second at random times, it soon all but stops switching', (rate) => {
    const random = seededRandom(rate);
    const device = settled(rate, {}, { gap: () => -Math.log(1 - random()) });
    device.run(120);
    expect(new Set(device.run(300).switches.map(({ at }) => at)).size).toBeLessThanOrEqual(5);
  });

  it('takes no backlog behind a stalled sink for load', () => {
    expect(settled(12).run(60, { stalled: true }).switches).toEqual([]);
  });
});

describe('behind a link whose bandwidth is learnt', () => {
  const linked = (mbps, options, changes) =>
    settled(6, { cores: 2, limits: {}, ...options }, { mbps, ...changes });
  const qualities = (device) =>
    [...new Set(device.tasks.map(({ use }) => use.split('-')[1] ?? 'high'))].sort();

  it('changes each task once, and stays', () => {
    const device = linked(3);
    device.run(30);
    expect([device.using('webp'), device.switches.length]).toEqual([6, 6]);
  });

  it.each([0, 1.9])('with %f cores taken, it follows the link with the best quality that fits', (others) => {
    const device = linked(20, { codecs: LEVELS, cores: others ? 2.2 : 2 }, { others });
    for (const [mbps, expected] of [
      [3, ['high']],
      [0.65, ['low', 'medium']],
      [20, ['high']],
    ]) {
      device.run(10, { mbps, rate: others ? 3 : 6 });
      expect(device.linkBacklogMs).toBeLessThan(1_000);
      expect(device.run(20).switches).toEqual([]);
      if (!others) expect(qualities(device)).toEqual(expected);
      expect(device.reasoner.overloaded).toBe(false);
    }
  });

  it('drops further than the load needs, to clear a backlog, and then comes back', () => {
    const device = linked(1.2, { codecs: LEVELS });
    device.run(2, { linkBytes: 600_000 });
    expect(qualities(device)).not.toContain('high');
    device.run(8);
    expect([qualities(device), device.linkBacklogMs < 1_000]).toEqual([['high'], true]);
  });

  it.each([1, 2, 3])(
    'clears a deep backlog without dithering while other programs come and go (%i)',
    (seed) => {
      const random = seededRandom(seed);
      const cheap = { 'webp-lowest': { cpuMs: 25, bytes: 17_000, penaltyMs: 30_000 } };
      const device = linked(20, { codecs: { ...LEVELS, ...cheap } }, { cost: () => 0.8 });
      device.linkBytes = 900_000;
      for (let n = 0; n < 20; n++) device.run(0.5, { mbps: 0.75, others: 1.2 + 0.4 * random() });
      expect(device.switches.length).toBeLessThanOrEqual(12);
      expect(device.linkBacklogMs).toBeLessThan(8_000);
    },
  );

  it('does not switch for an estimate that wavers where two codecs tie', () => {
    const device = linked(20);
    for (let n = 0; n < 14; n++) expect(device.run(3, { mbps: 20 + 3 * Math.sin(n) }).switches).toEqual([]);
  });

  it('keeps its quality through a short burst of other programs', () => {
    const device = linked(1, { codecs: LEVELS }, { rate: 4 });
    expect([device.run(3, { others: 1.4 }).switches, qualities(device)]).toEqual([[], ['high']]);
  });

  it('counts the bytes on the wire, where compression shrinks them', () => {
    const jpegs = { jpeg: CODECS.jpeg, 'jpeg-low': { ...CODECS.jpeg, bytes: 30_000, penaltyMs: 10_000 } };
    expect(linked(3, { codecs: jpegs }, { wireShare: 0.5 }).switches).toEqual([]);
  });
});

describe('on a busy device', () => {
  const codecs = {
    ...LEVELS,
    'jpeg-low': { cpuMs: 11, bytes: 40_000, penaltyMs: 20_000 },
    'webp-low': { cpuMs: 28, bytes: 20_000, penaltyMs: 20_000 },
  };
  /** Each gives the other programs' load for the next few seconds. */
  const NEIGHBOURS = {
    'take whatever is free': () => ({ greedyThreads: 3 }),
    'come and go': (random) => ({ greedyThreads: Math.floor(5 * random()) }),
    'waver around the threshold': (random) => ({ others: 0.9 + 0.8 * random() }),
  };

  /** Service times vary by half, and the link's estimate by up to `linkNoise` times. Returns the switches. */
  function runNoisily(device, seconds, neighbours, random, linkNoise = 1.2) {
    const [before, end] = [device.switches.length, device.now + 1_000 * seconds];
    device.cost = () => 0.5 + random();
    while (device.now < end) {
      Object.assign(device, neighbours(random));
      for (let left = 1 + Math.floor(4 * random()); left > 0 && device.now < end; left--)
        device.run(1, { linkError: linkNoise ** (2 * random() - 1) });
    }
    return device.switches.slice(before);
  }

  it.each(Object.keys(NEIGHBOURS))('beside programs that %s, it follows only the link', (name) => {
    const [device, random] = [new DeviceModel({ cores: 2, codecs, limits: {} }), seededRandom(3)];
    for (const mbps of [20, 3, 1.5, 20]) {
      Object.assign(device, { mbps, rate: 6 });
      runNoisily(device, 10, NEIGHBOURS[name], random);
      expect(runNoisily(device, 15, NEIGHBOURS[name], random), `at ${mbps} Mbit/s`).toEqual([]);
      expect(device.tasks.filter(({ use }) => codecs[use].penaltyMs)).toEqual([]);
      expect([device.backlog, device.linkBacklogMs < 1_000]).toEqual([0, true]);
    }
  });

  it('does not switch back and forth for a bandwidth estimate that jumps about', () => {
    const [device, random] = [settled(6, { cores: 2, limits: {} }, { mbps: 20 }), seededRandom(4)];
    expect(runNoisily(device, 120, () => ({}), random, 3).length).toBeLessThanOrEqual(6);
  });

  it('does not count on a share of the cores that it has failed to get', () => {
    const device = settled(6, { cores: 2, codecs, limits: {} }, { mbps: 1.5 });
    device.run(60, { greedyThreads: 20 });
    expect([device.run(60).switches, device.backlog]).toEqual([[], 0]);
    device.run(10, { greedyThreads: 0 });
    expect(device.tasks.filter(({ use }) => codecs[use].penaltyMs)).toEqual([]);
  });

  it('keeps its share after its main thread has stalled for a moment', () => {
    const device = settled(6, { cores: 2, codecs, limits: {} }, { mbps: 20, greedyThreads: 3 });
    device.run(0.5, { mainThread: 1 });
    device.run(15, { mainThread: 0, mbps: 1.5 });
    expect(device.tasks.filter(({ use }) => codecs[use].penaltyMs)).toEqual([]);
  });

  it('above its fair share, it settles beside programs that come and go', () => {
    const [device, random] = [settled(20), seededRandom(5)];
    const bursts = () => ({ others: random() < 0.5 ? 0 : 0.4 });
    runNoisily(device, 60, bursts, random, 1);
    expect([runNoisily(device, 120, bursts, random, 1), device.backlog]).toEqual([[], 0]);
  });

  it('gives up part of its fair share to a steady program', () => {
    const device = settled(11);
    device.run(10, { others: 0.55 });
    expect(device.run(30)).toEqual({ switches: [], cpu: expect.toSatisfy((cpu) => cpu < 85) });
  });
});

describe('with wrong profiles', () => {
  it('learns that an implementation is dearer, and stays away', () => {
    const device = settled(20, {}, { cost: (name) => (name === 'webp' ? 2.5 : 1) });
    expect(device.using('jpeg')).toBe(6);
    expect(device.run(120).switches).toEqual([]);
  });

  it('corrects profiles that are all too slow', () => {
    const slow = Object.entries(CODECS).map(([name, codec]) => [name, { ...codec, cpuMs: 4 * codec.cpuMs }]);
    expect(settled(15, { profiled: Object.fromEntries(slow) }).using('webp')).toBe(6);
  });

  it('with none, tries the others only when CPU runs short, and keeps what fits', () => {
    const device = new DeviceModel({ profiled: null, limits: {} });
    for (const task of device.tasks) task.use = 'avif';
    expect(device.run(20, { rate: 4 }).switches).toEqual([]);
    device.run(40, { rate: 45 });
    expect(device.run(60)).toEqual({ switches: [], cpu: expect.toSatisfy((cpu) => cpu < 85) });
  });
});

it('where nothing fits, takes the least overload and says so until the load falls', () => {
  const device = settled(12, { limits: { uplinkMbps: 8, uplinks: 12 } });
  const { switches } = device.run(20, { rate: 100 });
  expect(switches.at(-1).reason).toMatch(/nothing fits/);
  expect([device.using('jpeg'), device.reasoner.overloaded]).toEqual([6, true]);
  device.run(30, { rate: 12 });
  expect([device.using('webp'), device.reasoner.overloaded]).toEqual([6, false]);
});

describe('one synchronous task with state', () => {
  const MIB = 2 ** 20;

  /** Reviews for five seconds, and gives the switches. Each candidate is `[ms, MiB of state, irreversible, ms of waiting]`. */
  function reviewed(
    candidates,
    { rate = 100, cores = 1, others = 0, usedMib = 100, queued = 0, concurrency },
  ) {
    const entries = Object.entries(candidates);
    const [[implementation, [ms, , , waitMs = 0]]] = entries;
    const profile = ([cpuMs, , , waitingMs = 0]) => ({
      serviceMs: cpuMs + waitingMs,
      cpuMs,
      mainThreadMs: cpuMs,
      selectivity: 1,
      inputBytes: 8,
      outputBytes: 8,
      ramBytes: 0,
    });
    const reasoner = new Reasoner(
      new Map([['count', new Map(entries.map(([name, costs]) => [name, profile(costs)]))]]),
      () => 0,
    );
    const [finished, own] = [(rate * REVIEW_MS) / 1_000, (rate * ms) / 1_000];
    for (let tick = 0; tick < 20; tick++) {
      const [made] = reasoner.review({
        now: tick * REVIEW_MS,
        limits: { cpuThreshold: 85, ramThreshold: 85 },
        resources: {
          cpu: { limit: cores, own, others, mainThread: own },
          memory: { limit: 1_000 * MIB, own: usedMib * MIB, others: 0 },
        },
        links: [],
        tasks: [
          {
            ...{ id: 'count#0', step: 'count', implementation, arrived: tick * finished },
            candidates: entries.map(([name, [, mib, irreversible = false]]) => ({
              name,
              penaltyMs: name === implementation ? 0 : 20,
              irreversible,
              stateBytes: mib * MIB,
            })),
            ...{
              queued,
              concurrency,
              arrivalVariability: 0,
              serviceVariability: 0,
              outsideShare: 1,
              emittedBytes: 0,
              outputs: [],
            },
          },
        ],
        work: [
          {
            step: 'count',
            implementation,
            finished,
            bytesIn: 8 * finished,
            bytesOut: 8 * finished,
            syncMs: ms * finished,
            asyncMs: waitMs * finished,
          },
        ],
      });
      if (made) return { ...made, overloaded: reasoner.overloaded };
    }
    return { overloaded: reasoner.overloaded };
  }

  const counts = { exact: [0.01, 50], sketch: [0.001, 0.03, true] };

  it('gives its state up when that brings RAM under the threshold', () => {
    const reason = 'the load needs 88% of RAM, over the threshold of 85%';
    expect(reviewed(counts, { usedMib: 875 })).toMatchObject({ to: 'sketch', reason, overloaded: false });
  });

  it('gives it up when that only helps, and reports the overload', () => {
    expect(reviewed(counts, { usedMib: 990 })).toMatchObject({ to: 'sketch', overloaded: true });
  });

  it('gives it up for RAM even while other programs leave no CPU', () => {
    const reason = expect.stringContaining('of RAM');
    expect(reviewed(counts, { usedMib: 875, others: 0.99 })).toMatchObject({ to: 'sketch', reason });
  });

  it('keeps it while there is room, when nothing would be saved, and for a trifle of CPU', () => {
    expect(reviewed(counts, { usedMib: 840 })).toEqual({ overloaded: false });
    expect(reviewed({ ...counts, exact: [0.01, 0.03] }, { usedMib: 990 })).toEqual({ overloaded: true });
    expect(reviewed(counts, { others: 0.99 })).toEqual({ overloaded: false });
  });

  it('is overloaded beside busy programs only if it falls behind', () => {
    const [work, busy] = [{ only: [6, 0] }, { cores: 2, others: 1.4 }];
    expect(reviewed(work, busy)).toEqual({ overloaded: false });
    expect(reviewed(work, { ...busy, queued: 500 })).toEqual({ overloaded: true });
  });

  it('leaves an implementation whose calls in flight cannot keep up, whatever the penalty', () => {
    const lookups = { exact: [0.1, 0, false, 20], cached: [0.1, 0, false, 10] };
    expect(reviewed(lookups, { rate: 20, concurrency: 1 })).toEqual({ overloaded: false });
    expect(reviewed(lookups, { rate: 70, concurrency: 1 })).toMatchObject({ to: 'cached' });
    expect(reviewed(lookups, { rate: 70, concurrency: 4 })).toEqual({ overloaded: false });
  });

  it('knows that more cores do not help the main thread', () => {
    const made = reviewed({ exact: [9.5, 0], rough: [1, 0] }, { cores: 8 });
    expect(made).toMatchObject({ to: 'rough', reason: expect.stringContaining('of the main thread') });
  });
});
