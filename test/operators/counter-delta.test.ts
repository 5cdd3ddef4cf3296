import fc from 'fast-check';
import { counterDelta, series } from 'freshet/operators';
import { testOperator } from 'freshet/testing';
import { expect, test } from 'vitest';

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
const NOW = Date.UTC(2026, 0, 15);
const at = (minute, value, sensor = 'a') => ({ sensor, name: 'kwh', time: NOW + minute * MINUTE, value });
const start = (options?) => testOperator(counterDelta(options), { keyBy: series, now: NOW });
const values = (h) => h.output.map(({ value }) => value);
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

test.each([
  ['a first reading', {}, [7], []],
  ['an idle counter', {}, [7, 7, 9], [0, 2]],
  ['a reset', {}, [90, 100, 4, 6], [10, 4, 2]],
  ['decimals', {}, [100.1, 100.3, 123456789.301, 1e-7, 3e-7], [0.2, 123456689.001, 1e-7, 2e-7]],
  ['a roll-over', { wrapAt: 2 ** 16 }, [65_530, 4], [10]],
  ['a reset of a counter that can roll over', { wrapAt: 2 ** 16 }, [20_000, 4], [4]],
  ['a decimal roll-over', { wrapAt: 100_000 }, [99_999.9, 0.2], [0.3]],
  ['a slight fall', {}, [5012.3, 5012.2, 5012.5], [0.2]],
  ['a slight fall that is to count as a reset', { jitter: 0 }, [1000, 999], [999]],
  ['a meter that reports 0 while it starts', {}, [5011, 5012, 0, 0, 5013, 5015], [1, 0, 0, 1, 2]],
  ['a meter that starts from a count saved earlier', {}, [5011, 5012, 0, 5010, 5013], [1, 0, 1]],
  ['a reset to 0', {}, [5011, 5012, 0, 3], [1, 0, 3]],
  ['a counter that is reset for each batch', {}, [0, 10, 0, 10], [10, 0, 10]],
  ['jitter', { jitter: 0.1 }, [100.3, 100.2, 100.4, 1], [0.1, 1]],
])('gives the rises for %s', async (_, options, counts, rises) => {
  const h = await start(options);
  await h.push(...counts.map((value, minute) => at(minute, value)));
  expect([values(h), h.rejected]).toEqual([rises, []]);
});

test('in any order, with repeats and restarts, the rises add up as they do in order', async () => {
  const step = fc.record({
    minutes: fc.integer({ min: 1, max: 150 }),
    rise: fc.nat(500),
    rank: fc.nat(),
    again: fc.boolean(),
  });
  const steps = fc.array(step, { minLength: 2, maxLength: 25, size: 'max' });
  const property = fc.asyncProperty(steps, fc.boolean(), fc.nat(25), async (steps, amend, restartAt) => {
    let [minute, tenths] = [0, 1_000];
    const readings = steps.map((step) => ({
      ...step,
      reading: at((minute += step.minutes), (tenths += step.rise) / 10),
    }));
    const arrivals = readings.flatMap(({ reading, rank, again }) => [
      { reading, rank },
      ...(again ? [{ reading, rank: rank / 2 }] : []),
    ]);
    const shuffled = arrivals.sort((a, b) => a.rank - b.rank).map(({ reading }) => reading);
    const h = await start({ spread: { sizeMs: HOUR }, amend });
    await h.push(...shuffled.slice(0, restartAt));
    await h.restart();
    await h.push(...shuffled.slice(restartAt));

    expect(h.rejected).toEqual([]);
    expect(sum(values(h).map((value) => Math.round(value * 1e4)))).toBe(
      1e3 * sum(steps.slice(1).map(({ rise }) => rise)),
    );
    if (!amend) return void expect(Math.min(...values(h))).toBeGreaterThanOrEqual(0);
    const byMinute = steps.flatMap(({ minutes, rise }, i) =>
      Array(minutes).fill(i === 0 ? 0 : rise / 10 / minutes),
    );
    for (let hour = 0; hour * 60 < minute; hour++) {
      const inHour = h.output.filter(({ time }) => Math.floor((time - NOW) / HOUR) === hour);
      expect(sum(inHour.map(({ value }) => value))).toBeCloseTo(
        sum(byMinute.slice(hour * 60, hour * 60 + 60)),
        2,
      );
    }
  });
  await fc.assert(property, { seed: 20, numRuns: 40 });
});

test('a late reading from either side of a reset adds only what was missed', async () => {
  const h = await start();
  await h.push(at(0, 100), at(3, 5), at(1, 120), at(2, 2), at(4, 6));
  expect([values(h), h.drops]).toEqual([[5, 20, 1], { counted: 1 }]);
});

test.each([
  ['a lower value', at(1, 3)],
  ['a higher value', at(1, 500)],
  ['a value from before the first', at(-1, 500)],
  ['a lower value under the newest time', at(2, 3)],
  ['a time in 1970', { ...at(0, 3), time: 5_000 }],
  ['a time in 2099', { ...at(0, 115), time: Date.UTC(2099, 0) }],
  ['a negative value', at(2.5, -1)],
  ['no number', at(2.5, NaN)],
])('%s is a dead letter, and never a reset', async (_, odd) => {
  const h = await start();
  await h.push(at(0, 100), at(2, 110), odd, at(3, 120));
  expect([values(h), h.rejected.map(({ value }) => value)]).toEqual([[10, 10], [odd]]);
});

test('a long backlog that follows the live readings still lands in its own hours', async () => {
  const h = await start({ spread: { sizeMs: HOUR }, amend: true });
  const minutes = (from, to) => Array.from({ length: to - from }, (_, i) => at(from + i, (from + i) ** 2));
  await h.push(...minutes(0, 50), ...minutes(200, 300), ...minutes(50, 200));
  const inHour = (hour) =>
    h.output.filter(({ time }) => Math.floor((time - NOW) / HOUR) === hour).map(({ value }) => value);
  expect([0, 1, 2, 3].map((hour) => Math.round(sum(inHour(hour))))).toEqual([3_600, 10_800, 18_000, 25_200]);
  expect(h.rejected).toEqual([]);
});

test('counts on, with nothing lost, after the clock is set back', async () => {
  const h = await start();
  await h.push(at(0, 100), at(1, 110));
  for (const minute of [2, 3, 4]) {
    await h.advance(MINUTE);
    await h.push(at(minute - 60, 100 + 10 * minute));
  }
  expect([values(h), h.rejected.length]).toEqual([[10, 20, 10], 1]);
});

test('old readings that are sent again, however slowly, are never counted twice', async () => {
  const h = await start();
  const daily = Array.from({ length: 100 }, (_, i) => at(15 * (i - 100), i % 30));
  await h.push(...daily);
  const counted = h.output.length;
  for (const reading of daily) {
    await h.advance(5_000);
    await h.push(reading);
  }
  await h.push(at(0, 10));
  expect(values(h).slice(counted)).toEqual([1]);
});

test('spreads a gap over local days of unequal length', async () => {
  const h = await start({ spread: { sizeMs: DAY, timezone: 'Europe/Berlin' } });
  const [saturday, sunday, monday] = [
    '2025-03-29T00:00+01:00',
    '2025-03-30T00:00+01:00',
    '2025-03-31T00:00+02:00',
  ].map(Date.parse);
  await h.push({ ...at(0, 0), time: saturday }, { ...at(0, 47), time: monday });
  expect(h.output).toMatchObject([
    { time: saturday, value: 24 },
    { time: sunday, value: 23 },
  ]);
});
