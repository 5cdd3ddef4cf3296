import { describe, expect, it } from 'vitest';
import { seededRandom } from '../../src/platform/random.js';
import { backlogByStep, judge } from '../../src/tools/bench/backlog.js';
import { bottleneckOf } from '../../src/tools/bench/bottleneck.js';
import { Latencies } from '../../src/tools/bench/latencies.js';
import { restamper } from '../../src/tools/bench/restamp.js';
import { looped } from '../../src/tools/bench/samples.js';
import { countDueBy, dueTime, keepSchedule } from '../../src/tools/bench/schedule.js';
import { search } from '../../src/tools/bench/search.js';

/** A queue that is sampled ten times a second, and that pauses now and then. `grow` may raise its capacity. */
function simulatedQueue(capacity, { seed = 1, grow = (now) => now } = {}) {
  const random = seededRandom(seed);
  let elapsed = 0;
  return {
    firstRate: Math.min(16, capacity),
    totalMs: 100_000,
    elapsedMs: () => elapsed,
    async offer({ rate, ms, maxBacklogMs }) {
      const [samples, before] = [[], capacity];
      let [backlog, at] = [0, 0];
      const isHopeless = () => backlog > 2 + (rate * maxBacklogMs) / 1_000;
      for (; at < ms && !isHopeless(); at += 100) {
        backlog = Math.max(0, backlog + (rate - capacity) / 10);
        samples.push({ at, backlog: Math.floor(backlog + (random() < 0.2 ? rate / 5 : 0)) });
      }
      if (at >= 4_000 && rate > capacity) capacity = grow(capacity, rate);
      elapsed += at + (1_000 * backlog) / capacity + 500;
      const { sustained, throughput } = judge(rate, samples);
      return { rate, throughput, sustained: sustained && !isHopeless(), adapted: capacity !== before };
    },
  };
}

describe('the search', () => {
  it.each([3, 11, 480, 7_000, 60_000])('finds a limit of %d a second in time', async (capacity) => {
    for (let seed = 1; seed <= 20; seed++) {
      const queue = simulatedQueue(capacity, { seed });
      const { limit, failure, points } = await search(queue);
      expect(limit.rate / capacity).toBeGreaterThan(0.9);
      expect(limit.rate / capacity).toBeLessThan(capacity < 20 ? 1.15 : 1.05);
      expect(failure.rate).toBeGreaterThan(capacity);
      expect(queue.elapsedMs()).toBeLessThan(101_000);
      expect(points.length).toBeGreaterThan(3);
      expect(points.at(-1)).toBe(failure);
    }
  });

  it('finds the limit after the engine has scaled out', async () => {
    const grow = (capacity, rate) => Math.min(800, Math.max(capacity, rate * 1.3));
    const { limit, isSettled } = await search(simulatedQueue(100, { grow }));
    expect(limit.rate / 800).toBeCloseTo(1, 1);
    expect(isSettled).toBe(true);
  });

  it('says so if the engine is still scaling when the time is up', async () => {
    const { isSettled } = await search(simulatedQueue(100, { grow: (_, rate) => rate * 1.3 }));
    expect(isSettled).toBe(false);
  });
});

describe('the bottleneck', () => {
  const steps = [
    { name: 'in', kind: 'source', inputs: [] },
    { name: 'parse', kind: 'operator', inputs: [{ from: 'in' }] },
    { name: 'lookup', kind: 'operator', inputs: [{ from: 'parse' }] },
  ];

  /** `rates` has what each task's meter gains in a second. */
  function bottleneckWith(rates, { idle = 0.7, unsent = 0, unlogged = 0, held = 0, lost = 0 } = {}) {
    const snapshots = [1, 2, 3, 4, 5, 6].map((s) => {
      const meterOf = (name) => {
        const rate = {
          received: 1_000,
          sent: 1_000,
          failed: 0,
          syncMs: 10,
          queued: 0,
          inFlight: 0,
          ...rates[name],
        };
        return Object.fromEntries(Object.entries(rate).map(([count, gain]) => [count, gain * s]));
      };
      const tasks = new Map(steps.map(({ name }) => [`${name}#0`, meterOf(name)]));
      const nodes = new Map([['edge', { thread: { at: 1_000 * s, idleMs: 1_000 * s * idle }, tasks }]]);
      const outside = { unsent: unsent * s, unlogged: unlogged * s, heldMs: held * s };
      return { at: 1_000 * s, ...outside, nodes, steps: backlogByStep({ steps }, nodes, () => 1) };
    });
    const { step, limitedBy } = bottleneckOf({ steps }, snapshots, lost);
    return `${step} ${limitedBy}`;
  }
  const parse = { syncMs: 200 };

  it('does not take a burst of rare tuples for a long backlog', () => {
    const tasks = new Map([['lookup#0', { received: 0, sent: 0, failed: 0, queued: 14, inFlight: 0 }]]);
    const backlogAfter = (sent) =>
      backlogByStep(
        { steps },
        new Map([['edge', { tasks }]]),
        () => 0.001,
        () => sent,
      ).get('lookup').total;
    expect([0, 300, 50_000].map(backlogAfter)).toEqual([10, 300, 10_000]);
  });

  it('is the heaviest step on a full thread, though the backlog is in the log', () => {
    const rates = { in: { queued: 100 }, parse: { syncMs: 900 }, lookup: { inFlight: 1 } };
    expect(bottleneckWith(rates, { idle: 0 })).toBe('parse main-thread');
  });

  it('is the last step with a queue, if it waits for calls', () => {
    const rates = { in: { queued: 100 }, parse, lookup: { queued: 5, inFlight: 1 } };
    expect(bottleneckWith(rates)).toBe('lookup calls');
  });

  it('is a link, if tuples were sent and have not arrived', () => {
    expect(bottleneckWith({ parse, lookup: { received: 800 } })).toBe('lookup link');
  });

  it('is the generator or the broker, if the topology is not behind', () => {
    expect(bottleneckWith({ parse }, { unsent: 100 })).toBe('parse generator');
    expect(bottleneckWith({ parse }, { unsent: 100, held: 900 })).toBe('parse broker');
    expect(bottleneckWith({ parse }, { unlogged: 100, lost: 600 })).toBe('parse broker');
    expect(bottleneckWith({ parse }, { unlogged: 100, idle: 0 })).toBe('parse main-thread');
  });
});

it('counts the time that a message was sent late as latency', () => {
  const latencies = new Latencies(1_000);
  latencies.addResult('out', 999, 5_000);
  for (let i = 0; i < 100; i++) {
    // The generator stalls for the last ten messages, and each message then takes 2 ms.
    const [due, loggedAt] = [1_000 + 10 * i, i < 90 ? 1_000 + 10 * i : 2_500 + i / 100];
    latencies.addMessage(due, loggedAt);
    latencies.addResult('out', loggedAt, loggedAt + 2);
  }
  const { results, p50, p99 } = latencies.summarise();
  expect(results).toBe(100);
  expect(p50).toBeCloseTo(2, 1);
  expect(p99 / 593).toBeCloseTo(1, 1);
});

it('sends every message once, in order, and none early', async () => {
  const schedule = { start: performance.now(), rate: 7_000, count: 200 };
  const sent = [];
  const send = (batch) =>
    void sent.push(...batch.map((i) => [i, performance.now() + 0.1 >= dueTime(schedule, i)]));
  await keepSchedule(schedule, { now: () => performance.now(), make: (i) => i, send });
  expect(sent).toEqual(Array.from({ length: 200 }, (_, i) => [i, true]));
  expect([-1, 0, 0.9, 1.5, 1e6].map((ms) => countDueBy({ ...schedule, start: 0 }, ms))).toEqual([
    0, 7, 7, 14, 200,
  ]);
});

describe('samples', () => {
  const [THEN, NOW] = [Date.UTC(2020, 0, 1), Date.UTC(2026, 5, 1, 12, 0, 0, 250)];

  it.each([
    ['{"t":1577836800,"id":1234567890}', '{"t":1780315200.25,"id":1234567890}'],
    ['[{"t":1577836800000},{"t":1577836801000}]', '[{"t":1780315200250},{"t":1780315201250}]'],
    ['m v=1 1577836800000000000', 'm v=1 1780315200250000000'],
    ['"2020-01-01T02:00:00+02:00"', '"2026-06-01T14:00:00.250+02:00"'],
    ['2020-01-01 00:00;2019-01-01 00:00', '2026-06-01 12:00:00.250;2019-01-01 00:00'],
  ])('moves the times of %s', (text, moved) => expect(restamper(text, THEN)(NOW)).toBe(moved));

  it('leaves a number alone unless a parser takes it for the time', () => {
    expect(restamper('{"id":1577836800}', undefined)).toBeUndefined();
  });

  it('never repeats a time on a later pass, and keeps equal times equal', () => {
    const sampleAt = (time) => ({ topic: 'a', payload: Buffer.from(`{"t":${time}}`), time });
    const next = looped([THEN, THEN, THEN + 60_000].map(sampleAt));
    const times = Array.from({ length: 6 }, () => JSON.parse(String(next(NOW).payload)).t - NOW);
    expect(times).toEqual([0, 0, 1, 2, 2, 3]);
  });
});
