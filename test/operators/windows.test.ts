import fc from 'fast-check';
import { topology } from 'freshet';
import { fromMqtt, isNumeric, senmlParse, series, toJsonLines, toMqtt } from 'freshet/operators';
import type { Aggregate, NumericReading } from 'freshet/operators';
import { isLate, isWindow, sessionWindow, slidingWindow, tumblingWindow } from 'freshet/operators';
import { testOperator, testTopology } from 'freshet/testing';
import { filter } from 'rxjs';
import { describe, expect, test } from 'vitest';

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const TODAY = Date.UTC(2025, 5, 1);
const YEAR_2099 = Date.UTC(2099, 0, 1);

const at = (time, value = 1, sensor = 'a', room = 'room') => ({ sensor, name: 't', time, value, room });
const start = (operator) => testOperator(operator, { keyBy: (reading) => reading.room, now: 0 });
const counts = (h, origin = 0) => h.output.map((w) => [w.start - origin, w.count]);
const check = (property) => fc.assert(property, { seed: 8, numRuns: 60 });

const listValues = {
  create: () => [],
  add: (values, { value }) => [...values, value],
  merge: (earlier, later) => [...earlier, ...later],
  result: (values) => ({ values: values.toSorted((a, b) => a - b) }),
};

/** Pushes each reading after its `pause`, restarting where it says, and then lets every window close. */
async function play(operator, readings) {
  const h = await start(operator);
  for (const { pause, restart, ...reading } of readings) {
    if (pause) await h.advance(pause);
    if (restart) await h.restart();
    await h.push(reading);
  }
  await h.advance(30 * DAY);
  await h.close();
  return h;
}

const described = (windows) => windows.map((w) => `${w.key} ${w.start} ${w.end} ${w.values}`).sort();

describe('against a naive model', () => {
  const steps = (maxStep, maxDelay) =>
    fc.array(
      fc.record({
        step: fc.nat(maxStep),
        delay: fc.nat(maxDelay),
        room: fc.constantFrom('x', 'y'),
        sensor: fc.constantFrom('a', 'b', 'c'),
        restart: fc.nat(9).map((n) => n === 0),
      }),
      { maxLength: 60, size: 'max' },
    );

  /** Readings that are each stamped `delay` before they arrive. A reading's value is its position. */
  function readingsOf(given, origin, { live = false, unit = 1 } = {}) {
    let now = origin;
    return given.map(({ step, delay, room, sensor, restart }, index) => {
      now += step * unit;
      return { ...at(now - delay * unit, index, sensor, room), restart, pause: live ? step * unit : 0 };
    });
  }

  function grouped(readings, windowsOf) {
    const windows = new Map();
    for (const reading of readings) {
      for (const [start, end] of windowsOf(reading)) {
        const name = `${reading.room} ${start}`;
        if (!windows.has(name)) windows.set(name, { key: reading.room, start, end, values: [] });
        windows.get(name).values.push(reading.value);
      }
    }
    return described([...windows.values()]);
  }

  const slidesOf = (size, step) => (reading) =>
    Array.from({ length: size / step }, (_, back) => {
      const start = (Math.floor(reading.time / step) - back) * step;
      return [start, start + size];
    });

  const sessionsOf = (readings, gap) => (reading) => {
    const times = readings.filter(({ room }) => room === reading.room).map(({ time }) => time);
    let [first, last] = [reading.time, reading.time];
    for (const time of times.toSorted((a, b) => a - b)) if (time > last && time - last < gap) last = time;
    for (const time of times.toSorted((a, b) => b - a)) if (time < first && first - time < gap) first = time;
    return [[first, last + gap]];
  };

  const options = { latenessMs: 30_000, aggregate: listValues };
  test.each([
    ['tumbling', tumblingWindow({ sizeMs: 20_000, ...options }), () => slidesOf(20_000, 20_000)],
    [
      'sliding',
      slidingWindow({ sizeMs: 30_000, stepMs: 10_000, ...options }),
      () => slidesOf(30_000, 10_000),
    ],
    ['session', sessionWindow({ gapMs: 15_000, ...options }), (readings) => sessionsOf(readings, 15_000)],
  ])('%s windows agree, live and replayed, through disorder and restarts', (_, operator, model) =>
    check(
      fc.asyncProperty(steps(25, 30), fc.constantFrom(-200_000, TODAY), async (given, origin) => {
        for (const live of [true, false]) {
          const readings = readingsOf(given, origin, { live, unit: 1_000 });
          const h = await play(operator, readings);
          expect(described(h.output)).toEqual(grouped(readings, model(readings)));
        }
      }),
    ),
  );

  test.each([
    ['tumbling', tumblingWindow({ sizeMs: 10, aggregate: listValues, emitLate: true })],
    ['session', sessionWindow({ gapMs: 5, aggregate: listValues, emitLate: true })],
  ])('under any disorder, a tuple is in one %s window or late, and no windows overlap', (_, operator) =>
    check(
      fc.asyncProperty(steps(10, 100), async (given) => {
        const h = await play(operator, readingsOf(given, TODAY));
        const windows = h.output
          .filter(isWindow)
          .sort((a, b) => a.key.localeCompare(b.key) || a.start - b.start);
        const late = h.output.filter(isLate).map((output) => output.late.value);
        const seen = [...windows.flatMap((w) => w.values), ...late];
        expect(seen.sort((a, b) => a - b)).toEqual([...given.keys()]);
        expect(h.drops.late ?? 0).toBe(late.length);
        expect(
          windows.filter((w, i) => windows[i + 1]?.key === w.key && windows[i + 1].start < w.end),
        ).toEqual([]);
      }),
    ),
  );

  test.each([
    ['Europe/Berlin', '2025-03-30'],
    ['Europe/Berlin', '2025-10-26'],
    ['America/Havana', '2025-03-09'], // Midnight is skipped.
    ['America/Havana', '2025-11-02'], // Midnight comes twice.
    ['America/Santiago', '2025-04-06'], // Midnight turns back into the day before.
    ['Australia/Lord_Howe', '2025-10-05'], // The clocks move half an hour.
    ['Pacific/Apia', '2011-12-30'], // The whole day is skipped.
  ])('days in %s follow the calendar around %s', (timezone, date) => {
    const calendar = new Intl.DateTimeFormat('en', { timeZone: timezone });
    const origin = Date.parse(date) - 2 * DAY;
    const halfHours = Array.from({ length: 48 * 12 }, (_, i) => origin - 2 * DAY + (i * HOUR) / 2);
    const dates = halfHours.map((time) => calendar.format(time));
    const midnights = halfHours.filter((_, i) => dates[i] !== dates[i - 1]);
    const dayOf = ({ time }) => [[midnights.findLast((m) => m <= time), midnights.find((m) => m > time)]];
    const operator = tumblingWindow({ sizeMs: DAY, timezone, latenessMs: 3 * HOUR, aggregate: listValues });
    return fc.assert(
      fc.asyncProperty(steps(10, 12), fc.boolean(), async (given, live) => {
        const readings = readingsOf(given, origin + DAY, { live, unit: 15 * MINUTE });
        expect(described((await play(operator, readings)).output)).toEqual(grouped(readings, dayOf));
      }),
      { seed: 8, numRuns: 20 },
    );
  });
});

describe('alignment', () => {
  const hourly = (from, hours) => Array.from({ length: hours }, (_, i) => at(Date.parse(from) + i * HOUR));
  const lengths = async (operator, readings) =>
    (await play(operator, readings)).output.map((w) => (w.end - w.start) / HOUR);
  const berlin = (sizeMs, more) => tumblingWindow({ sizeMs, timezone: 'Europe/Berlin', ...more });

  test('a day is 23 or 25 hours when the clocks change', async () => {
    expect(await lengths(berlin(DAY), hourly('2025-03-29T12:00Z', 48))).toEqual([24, 23, 24]);
    expect(await lengths(berlin(DAY), hourly('2025-10-25T12:00Z', 48))).toEqual([24, 25, 24]);
  });

  test('a repeated hour is a window of its own', async () => {
    expect(await lengths(berlin(HOUR), hourly('2025-10-25T23:00Z', 4))).toEqual([1, 1, 1, 1]);
  });

  test('shifts start at the same local time on both sides of a change', async () => {
    const h = await play(berlin(8 * HOUR, { offsetMs: 6 * HOUR }), hourly('2025-03-29T21:00Z', 8));
    expect(h.output.map((w) => w.start)).toEqual(
      ['2025-03-29T22:00+01:00', '2025-03-30T06:00+02:00'].map(Date.parse),
    );
  });

  test('sliding windows stretch too', async () => {
    const operator = slidingWindow({ sizeMs: 2 * DAY, stepMs: DAY, timezone: 'Europe/Berlin' });
    expect(await lengths(operator, hourly('2025-10-27T12:00Z', 1))).toEqual([49, 48]);
  });

  test('hours follow a zone that is not a whole hour from UTC', async () => {
    const h = await play(tumblingWindow({ sizeMs: HOUR, timezone: 'Asia/Kathmandu' }), [at(TODAY)]);
    expect(h.output[0].start).toBe(Date.parse('2025-06-01T05:00+05:45'));
  });
});

describe('closing', () => {
  test('the first tuple past the end and the lateness closes a window, with its summary', async () => {
    const h = await start(tumblingWindow({ sizeMs: 100, latenessMs: 10 }));
    await h.push(at(0, 1e9 + 2), at(109), at(99, 1e9 + 4));
    expect(h.output).toEqual([]);
    await h.push(at(110));
    const summary = { count: 2, sum: 2e9 + 6, mean: 1e9 + 3, min: 1e9 + 2, max: 1e9 + 4, stddev: 1 };
    expect(h.output).toEqual([
      { key: 'room', start: 0, end: 100, first: at(0, 1e9 + 2), revision: 0, ...summary },
    ]);
  });

  test('an idle key closes by timer, also after a restart, and does not reopen', async () => {
    const h = await start(tumblingWindow({ sizeMs: MINUTE, amend: false }));
    await h.push(at(TODAY));
    await h.restart();
    await h.advance(MINUTE - 1);
    expect(h.output).toEqual([]);
    await h.advance(1);
    await h.push(at(TODAY + 1));
    await h.advance(DAY);
    expect(counts(h, TODAY)).toEqual([[0, 1]]);
    expect(h.rejected).toMatchObject([{ value: at(TODAY + 1) }]);
  });

  test('open windows are bounded', async () => {
    const h = await start(tumblingWindow({ sizeMs: 10, latenessMs: DAY, maxOpen: 3 }));
    await h.push(at(0), at(10), at(20), at(1), at(30));
    expect(counts(h)).toEqual([[10, 1]]);
    expect(h.warnings.join()).toContain('maxOpen');
  });

  test('a closed window stays closed after many gaps', async () => {
    const sparse = Array.from({ length: 300 }, (_, i) => at(i * 50));
    const h = await play(tumblingWindow({ sizeMs: 10, amend: false }), [...sparse, ...sparse.slice(0, 290)]);
    expect(h.output).toHaveLength(300);
    expect(h.rejected).toHaveLength(290);
  });
});

describe('wrong clocks', () => {
  const minutes = (count, readingsAt) =>
    Array.from({ length: count * 4 }, (_, i) => readingsAt(i * 15_000, i)).flat();
  const today = (h) => counts(h, TODAY).filter(([start]) => start >= 0 && start < HOUR);
  const fullMinutes = (count) => Array.from({ length: count }, (_, i) => [i * MINUTE, 4]);

  test.each([
    ['in 1970', (time) => time],
    ['in 2099', (time) => YEAR_2099 + time],
    ['stuck in 2099', () => YEAR_2099],
    ['two hours fast', (time) => TODAY + 2 * HOUR + time],
    ['at random', (time) => (time * 7_919_000_003) % YEAR_2099],
  ])('a clock %s neither closes nor stalls the windows of a device with the same key', async (_, wrong) => {
    const h = await start(tumblingWindow({ sizeMs: MINUTE }));
    await h.push(...minutes(40, (time) => [at(wrong(time), 1, 'wrong'), at(TODAY + time)]));
    expect(today(h)).toEqual(fullMinutes(39));
  });

  test.each([0, YEAR_2099, TODAY + 2 * HOUR, TODAY - HOUR])(
    'one timestamp of %d costs nothing',
    async (wild) => {
      for (const position of [0, 6]) {
        const h = await start(tumblingWindow({ sizeMs: MINUTE }));
        await h.push(...minutes(5, (time, i) => [...(i === position ? [at(wild)] : []), at(TODAY + time)]));
        expect(today(h)).toEqual(fullMinutes(4));
        expect(h.rejected).toEqual([]);
      }
    },
  );

  test('a clock that is stuck in the present holds its window only until it is idle', async () => {
    const h = await start(tumblingWindow({ sizeMs: MINUTE }));
    for (let time = 0; time <= 2 * MINUTE; time += 15_000) {
      await h.push(at(TODAY, 1, 'stuck'), at(TODAY + time));
      await h.advance(15_000);
    }
    expect(h.output.map((w) => w.start - TODAY)).toEqual([0, MINUTE]);
  });
});

describe('bad input', () => {
  test('is rejected and leaves the window intact', async () => {
    const bad = [at(NaN), at('5'), at(1e300), at(1, 'warm'), at(2, Infinity), at(2, 1e308), at(500, null)];
    const h = await play(tumblingWindow({ sizeMs: 100 }), [at(0), ...bad, at(3)]);
    expect(h.rejected).toHaveLength(bad.length);
    expect(counts(h)).toEqual([[0, 2]]);
  });

  test('an aggregate that fails for one window does not lose the next', async () => {
    const result = (values) => ({ count: values[0].toFixed() });
    const operator = tumblingWindow({ sizeMs: 10, latenessMs: 100, aggregate: { ...listValues, result } });
    const h = await play(operator, [at(0, null), at(10, 7)]);
    expect(counts(h)).toEqual([[10, '7']]);
    expect(h.rejected).toHaveLength(1);
  });

  test.each([
    [tumblingWindow({ sizeMs: 0 }), 'sizeMs'],
    [tumblingWindow({ sizeMs: DAY, timezone: 'Mars/Olympus' }), 'Mars/Olympus'],
    [tumblingWindow({ sizeMs: 7 * MINUTE, timezone: 'UTC' }), 'divide an hour'],
    [slidingWindow({ sizeMs: 10, stepMs: 3 }), 'whole number'],
    [sessionWindow({ gapMs: 5, aggregate: { ...listValues, merge: undefined } }), 'merge'],
  ])('bad options are refused (%#)', async (operator, cause) => {
    await expect(start(operator)).rejects.toThrow(cause);
  });
});

test("the manual's topology has its own aggregate, and routes late readings", async () => {
  // #region warm-share
  const warmShare: Aggregate<NumericReading, { warm: number; all: number }, { share: number }> = {
    create: () => ({ warm: 0, all: 0 }),
    add: ({ warm, all }, { value }) => ({ warm: warm + Number(value > 25), all: all + 1 }),
    result: ({ warm, all }) => ({ share: warm / all }),
  };

  const comfort = topology('comfort', (t) => {
    const hours = t
      .source('sensors', fromMqtt('sensors/#'))
      .pipe('parse', senmlParse())
      .pipe('numbers', filter(isNumeric))
      .keyBy(series)
      .pipe('hours', tumblingWindow({ sizeMs: 3_600_000, aggregate: warmShare, emitLate: true }));
    hours.pipe('windows', filter(isWindow)).sink('shares', toMqtt());
    hours.pipe('late', filter(isLate)).sink('stragglers', toJsonLines({ path: 'late.jsonl' }));
  });
  // #endregion
  const t = await testTopology(comfort, { now: TODAY });
  for (const [after, celsius] of [
    [0, 20],
    [1, 30],
    [HOUR, 20],
    [2, 21],
  ]) {
    await t.publish('sensors/hall', { time: TODAY + after, celsius });
  }
  expect(t.output('shares')).toMatchObject([{ start: TODAY, share: 0.5 }]);
  expect(t.output('stragglers')).toMatchObject([{ late: { value: 21 } }]);
});
