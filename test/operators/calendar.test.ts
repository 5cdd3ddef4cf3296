import fc from 'fast-check';
import { monthWindow, shiftWindow, timeInState } from 'freshet/operators';
import { testOperator } from 'freshet/testing';
import { describe, expect, test } from 'vitest';

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
const timezone = 'Europe/Berlin';
const shifts = [
  { name: 'early', start: '6:00', end: '13:30', days: ['mon', 'tue', 'wed', 'thu', 'fri'] },
  { name: 'late', start: '14:00', end: '22:00' },
  { name: 'night', start: '22:00', end: '06:00', days: ['sat', 'sun'] },
] as const;
const at = (time, value: unknown = 1) => ({
  sensor: 'a',
  name: 'x',
  time: typeof time === 'string' ? Date.parse(time) : time,
  value,
});
const start = (operator, now = 0) =>
  testOperator<object, Record<string, never>>(operator, { keyBy: () => 'a', now });
const finalOf = (h) =>
  [...new Map(h.output.map((window) => [window.start, window])).values()] as Record<string, never>[];

/** The shift of an instant, from what a clock in Berlin shows then. */
const clock = new Intl.DateTimeFormat('en-GB', {
  timeZone: timezone,
  weekday: 'short',
  hour: '2-digit',
  minute: '2-digit',
});
function shiftAt(time) {
  const [day, shown] = clock.format(time).split(/,? /);
  if (shown < '06:00') return ['Sun', 'Mon'].includes(day) ? 'night' : undefined;
  if (shown < '13:30') return ['Sat', 'Sun'].includes(day) ? undefined : 'early';
  if (shown < '22:00') return shown < '14:00' ? undefined : 'late';
  return ['Sat', 'Sun'].includes(day) ? 'night' : undefined;
}
const BEFORE_CLOCK_CHANGES = [Date.UTC(2026, 2, 27), Date.UTC(2026, 9, 23)];

describe('monthWindow', () => {
  test.each([
    [{}, '2024-02-29T23:59:59.999Z', '2024-02-01T00:00Z', '2024-03-01T00:00Z'],
    [{ timezone }, '2026-02-28T23:00Z', '2026-03-01T00:00+01:00', '2026-04-01T00:00+02:00'],
    [
      { timezone: 'Pacific/Auckland', months: 3 },
      '2025-12-31T11:00Z',
      '2026-01-01T00:00+13:00',
      '2026-04-01T00:00+13:00',
    ],
    [
      { timezone, offsetMs: 14 * DAY },
      '2026-04-02T00:00Z',
      '2026-03-15T00:00+01:00',
      '2026-04-15T00:00+02:00',
    ],
    [{ months: 12 }, '1969-06-01T00:00Z', '1969-01-01T00:00Z', '1970-01-01T00:00Z'],
  ])('with %j puts %s in its window', async (options, time, from, to) => {
    const h = await start(monthWindow(options as never));
    await h.push(at(time), at(Date.parse(to) - 1));
    await h.restart();
    await h.push(at(to));
    expect(h.output).toMatchObject([{ start: Date.parse(from), end: Date.parse(to), count: 2 }]);
  });

  const FEBRUARY = Date.UTC(2026, 1, 1);

  test.each([20 * DAY, MINUTE])(
    'closes an hour after its end, for a key that fell silent %i ms before',
    async (ms) => {
      const h = await start(monthWindow(), FEBRUARY - ms);
      await h.push(at(h.now));
      await h.restart();
      await h.advance(ms + HOUR - 1);
      expect(h.output).toEqual([]);
      await h.advance(2);
      expect(h.output).toMatchObject([{ end: FEBRUARY, count: 1, revision: 0 }]);
    },
  );

  test('waits for a device that uploads once a day', async () => {
    const h = await start(monthWindow({ amend: false }), FEBRUARY - 4.5 * DAY);
    for (let day = 0; day < 6; day++) {
      await h.push(...[18, 6].map((hours) => at(h.now - hours * HOUR)));
      await h.advance(DAY);
    }
    expect([h.output, h.rejected]).toMatchObject([[{ end: FEBRUARY, count: 11 }], []]);
  });
});

describe('shiftWindow', () => {
  test.each(BEFORE_CLOCK_CHANGES)('agrees with the wall clock for a week from %i', async (from) => {
    const times = Array.from({ length: 7 * 48 }, (_, i) => from + i * 30 * MINUTE);
    const expected = [];
    for (const time of times) {
      const shift = shiftAt(time);
      if (shift && shift !== shiftAt(time - 1)) expected.push({ shift, start: time, count: 0 });
      if (shift)
        Object.assign(expected.at(-1), { end: time + 30 * MINUTE, count: expected.at(-1).count + 1 });
    }
    const h = await start(shiftWindow({ shifts, timezone }));
    await h.push(...times.slice(0, 100).map((time) => at(time)));
    await h.restart();
    await h.push(...times.slice(100).map((time) => at(time)));
    expect(h.output).toMatchObject(expected);
    expect(h.drops).toEqual({ 'between shifts': times.filter((time) => !shiftAt(time)).length });
  });

  test('a shift that the clocks skip has no window', async () => {
    const plan = [
      ['a', '00:00', '02:30'],
      ['b', '02:30', '03:00'],
      ['c', '03:00', '24:00'],
    ];
    const h = await start(
      shiftWindow({ timezone, shifts: plan.map(([name, start, end]) => ({ name, start, end })) }),
    );
    await h.push(at('2026-03-29T00:59Z'), at('2026-03-29T01:15Z'), at('2026-03-29T22:00Z'));
    expect(h.output.map(({ shift, start, end }) => [shift, (end - start) / HOUR])).toEqual([
      ['a', 2],
      ['c', 21],
    ]);
  });

  test('refuses shifts that overlap, also over the end of the week', async () => {
    const overlapping = [...shifts, { name: 'extra', start: '05:00', end: '06:00', days: ['mon'] }] as const;
    await expect(start(shiftWindow({ shifts: overlapping }))).rejects.toThrow(
      '"night" (sun) and "extra" (mon) overlap',
    );
  });
});

describe('timeInState', () => {
  test('agrees with a naive model, with late changes, silence and restarts', async () => {
    const STEP = 30 * MINUTE;
    const change = fc.record({
      steps: fc.integer({ min: 1, max: 30 }),
      value: fc.constantFrom('run', 'idle', 'down'),
      delaySteps: fc.oneof(fc.constant(0), fc.nat(40)),
      restart: fc.boolean(),
    });
    const inputs = [
      fc.array(change, { minLength: 1, maxLength: 10 }),
      fc.constantFrom(...BEFORE_CLOCK_CHANGES),
      fc.constantFrom(undefined, 5 * HOUR),
    ] as const;
    const property = fc.asyncProperty(...inputs, async (drawn, from, maxSilenceMs) => {
      let time = from;
      const changes = drawn.map((change) => ({
        ...change,
        time: (time += change.steps * STEP),
        arrival: time + change.delaySteps * STEP,
      }));
      const h = await start(timeInState({ shifts, timezone, maxSilenceMs }), from);
      for (const { time, value, arrival, restart } of changes.toSorted((a, b) => a.arrival - b.arrival)) {
        await h.advance(arrival - h.now);
        if (restart) await h.restart();
        await h.push(at(time, value));
      }
      await h.advance(4 * DAY);

      const horizon = time + 2 * DAY;
      const expected = new Map();
      for (let now = from, began; now < horizon + DAY; now += STEP) {
        if (shiftAt(now) !== shiftAt(now - 1)) began = now;
        const last = changes.findLast((change) => change.time <= now);
        if (!last || !shiftAt(now) || began >= horizon || now >= last.time + (maxSilenceMs ?? Infinity))
          continue;
        if (!expected.has(began)) expected.set(began, { shift: shiftAt(now), durations: {} });
        const { durations } = expected.get(began);
        durations[last.value] = (durations[last.value] ?? 0) + STEP;
      }
      const results = finalOf(h).filter(({ start }) => start < horizon);
      expect(new Map(results.map(({ start, shift, durations }) => [start, { shift, durations }]))).toEqual(
        expected,
      );
      expect(h.rejected).toEqual([]);
      await h.close();
    });
    await fc.assert(property, { seed: 20, numRuns: 15 });
  });

  test('emits each window once, soon after its end, while the key is silent', async () => {
    const h = await start(timeInState({ sizeMs: HOUR }));
    await h.push(at(0, true));
    await h.advance(20 * MINUTE);
    await h.push(at(h.now, false));
    await h.advance(40 * MINUTE + 9_999);
    expect(h.output).toEqual([]);
    await h.advance(1 + HOUR);
    expect(h.output).toMatchObject([
      { start: 0, revision: 0, durations: { true: 20 * MINUTE, false: 40 * MINUTE }, first: { sensor: 'a' } },
      { start: HOUR, revision: 0, durations: { false: HOUR } },
    ]);
  });

  test('hears the changes that the broker kept during a stop before it fills the time', async () => {
    const h = await start(timeInState({ sizeMs: HOUR, amend: false }));
    await h.push(at(0, 'run'));
    await h.restart(2 * HOUR);
    await h.advance(5_000);
    await h.push(at(HOUR / 2, 'down'), at(2 * HOUR, 'run'));
    expect(h.output.map(({ durations }) => durations)).toEqual([
      { run: HOUR / 2, down: HOUR / 2 },
      { down: HOUR },
    ]);
  });

  test('a wild time and a missing state are dead letters, and change nothing', async () => {
    const now = Date.UTC(2026, 0);
    const h = await start(timeInState({ sizeMs: HOUR }), now);
    await h.push(
      at(now, 'run'),
      at('2099-01-01', 'down'),
      at(0, 'down'),
      at(now + 1, null),
      at(now + HOUR, 'run'),
    );
    expect([h.output.map(({ durations }) => durations), h.rejected.length]).toEqual([[{ run: HOUR }], 3]);
  });

  test('times changes by their arrival once the clock is seen to be stuck', async () => {
    const h = await start(timeInState({ sizeMs: HOUR }));
    for (const state of ['run', 'down', 'run', 'down', 'run', 'down']) {
      await h.push(at(0, state));
      await h.advance(20 * MINUTE);
    }
    await h.advance(MINUTE);
    expect(finalOf(h)[1].durations).toEqual({ down: 40 * MINUTE, run: 20 * MINUTE });
  });

  test('among forgotten readings, a late change is a dead letter and a known state is not', async () => {
    const h = await start(timeInState({ sizeMs: DAY }), DAY);
    await h.push(...Array.from({ length: 200 }, (_, minute) => at(minute * MINUTE, 'run')));
    await h.push(at(90_000, 'run'), at(90_000, 'down'), at(DAY, 'run'));
    expect([h.output[0].durations, h.rejected.length]).toEqual([{ run: DAY }, 1]);
  });

  test('fills a long gap in a backlog, window by window', async () => {
    const h = await start(timeInState({ sizeMs: MINUTE }), 2 * DAY);
    await h.push(at(0, 'run'), at(2 * DAY, 'down'));
    await h.advance(10_000);
    expect(h.output.map(({ durations }) => durations)).toEqual(Array(2_880).fill({ run: MINUTE }));
    expect(h.warnings).toEqual([]);
  });
});
