import fc from 'fast-check';
import { defineOperator, defineSink, defineSource, topology, volatile } from 'freshet';
import { kalman, senmlParse, sessionWindow, slidingWindow, tumblingWindow } from 'freshet/operators';
import { fromMqtt, series, toMqtt } from 'freshet/operators';
import { testOperator, testTopology } from 'freshet/testing';
import { map, pairwise, pipe, scan, tap } from 'rxjs';
import { describe, expect, test } from 'vitest';

const [SECOND, MINUTE, HOUR, DAY] = [1_000, 60_000, 3_600_000, 86_400_000];
const TODAY = Date.UTC(2025, 5, 1);

const at = (time, value = 1, sensor = 'a') => ({ sensor, name: 't', time: TODAY + time, value });
const start = (operator) => testOperator(operator, { keyBy: ({ room }) => room ?? 'room', now: TODAY });
const range = (length) => [...Array(length).keys()];
const ascending = (a, b) => a - b;

const listValues = {
  create: () => [],
  add: (values, { value }) => (values.push(value), values),
  merge: (earlier, later) => (earlier.push(...later), earlier),
  result: (values) => ({ values }),
};

/** What a receiver holds once it has applied every result. It checks each revision on the way. */
function latest(results) {
  const rows = new Map();
  for (const result of results) {
    const before = (result.replaces ?? [result]).map(({ start, end }) => `${result.key} ${start} ${end}`);
    if (result.replaces) expect(before.filter((name) => !rows.has(name))).toEqual([]);
    expect(result.revision).toBe(Math.max(...before.map((name) => rows.get(name)?.revision ?? -1)) + 1);
    for (const name of before) rows.delete(name);
    rows.set(`${result.key} ${result.start} ${result.end}`, result);
  }
  return [...rows.values()].sort((a, b) => a.start - b.start);
}

describe('against a naive model', () => {
  const steps = fc.array(
    fc.record({
      pause: fc.oneof(fc.constant(0), fc.nat(40 * SECOND)),
      delay: fc.oneof(fc.nat(5 * SECOND), fc.nat(5 * MINUTE)),
      room: fc.constantFrom('x', 'y'),
      sensor: fc.constantFrom('a', 'b', 'c'),
      restart: fc.nat(9).map((n) => n === 0),
    }),
    { maxLength: 60, size: 'max' },
  );

  const slides = (size, step) => (readings) => {
    const starts = readings.flatMap(({ time }) =>
      range(size / step).map((back) => (Math.floor(time / step) - back) * step),
    );
    return [...new Set(starts)].map((start) => [start, start + size]);
  };
  const sessions = (gap) => (readings) => {
    const spans = [];
    for (const time of readings.map(({ time }) => time).sort(ascending)) {
      if (time < spans.at(-1)?.[1]) spans.at(-1)[1] = time + gap;
      else spans.push([time, time + gap]);
    }
    return spans;
  };
  const tumbling = (o) => tumblingWindow({ sizeMs: 20_000, ...o });
  const sliding = (o) => slidingWindow({ sizeMs: 30_000, stepMs: 10_000, ...o });
  const session = (o) => sessionWindow({ gapMs: 15_000, ...o });

  /** A reading's value is its position, and no two have the same time. */
  async function play(operator, given) {
    const h = await start(operator);
    const readings = [];
    for (const [value, { pause, delay, room, sensor, restart }] of given.entries()) {
      if (pause > 0) await h.advance(pause);
      if (restart) await h.restart(pause % 2);
      readings.push({ sensor, room, value, time: Math.floor((h.now - delay) / 100) * 100 + value });
      await h.push(readings.at(-1));
    }
    await h.advance(30 * DAY);
    await h.close();
    const letters = h.rejected.map(({ value }) => value.value);
    return {
      windows: latest(h.output),
      counted: readings.filter(({ value }) => !letters.includes(value)),
      letters,
    };
  }

  test.each([
    ['tumbling', tumbling, slides(20_000, 20_000), {}],
    ['sliding', sliding, slides(30_000, 10_000), {}],
    ['session', session, sessions(15_000), {}],
    ['tumbling', tumbling, slides(20_000, 20_000), { amendMs: MINUTE }],
    ['session', session, sessions(15_000), { amendMs: MINUTE }],
    ['session', session, sessions(15_000), { amend: false }],
  ])(
    'the last revision of a %s window holds all of its readings but the dead letters (%#)',
    (_, make, model, options) =>
      fc.assert(
        fc.asyncProperty(steps, async (given) => {
          const { windows, counted, letters } = await play(
            make({ aggregate: listValues, ...options }),
            given,
          );
          if (Object.keys(options).length === 0) expect(letters).toEqual([]);
          const expected = ['x', 'y'].flatMap((key) => {
            const own = counted.filter(({ room }) => room === key);
            return model(own).map(([start, end]) => {
              const values = own.filter(({ time }) => time >= start && time < end).map(({ value }) => value);
              return `${key} ${start} ${end} ${values}`;
            });
          });
          const got = windows.map((w) => `${w.key} ${w.start} ${w.end} ${w.values.toSorted(ascending)}`);
          expect(got.sort()).toEqual(expected.sort());
        }),
        { seed: 15, numRuns: 12 },
      ),
  );

  test('a reading is in some sliding window or is a dead letter, however short the time to amend', () =>
    fc.assert(
      fc.asyncProperty(steps, async (given) => {
        const { windows, letters } = await play(sliding({ aggregate: listValues, amendMs: MINUTE }), given);
        const seen = [...new Set(windows.flatMap(({ values }) => values)), ...letters];
        expect(seen.sort(ascending)).toEqual([...given.keys()]);
      }),
      { seed: 15, numRuns: 12 },
    ));
});

describe('amending', () => {
  test.each([
    ['an hour of 5-second windows', 5 * SECOND, 720],
    ['a day of 5-minute windows', 5 * MINUTE, 288],
  ])("a gateway's backlog is counted beside a live probe, for %s", async (_, sizeMs, count) => {
    const h = await start(tumblingWindow({ sizeMs }));
    await h.push(...range(count + 1).map((i) => at(i * sizeMs, 1, 'live')));
    await h.advance(count * sizeMs);
    await h.restart();
    const backlog = range(count * 5).map((i) => at((i * sizeMs) / 5, 10, 'gateway'));
    await h.push(...backlog);
    await h.advance(SECOND);
    expect(h.rejected).toEqual([]);
    const closed = latest(h.output).slice(0, count);
    expect(closed.map(({ sum, revision }) => [sum, revision])).toEqual(range(count).map(() => [51, 1]));
  });

  test('a window is revised at most once a second', async () => {
    const h = await start(tumblingWindow({ sizeMs: MINUTE }));
    await h.push(at(0), at(MINUTE));
    for (const i of range(30)) {
      await h.push(at(30 - i, 1, 'gateway'));
      await h.advance(100);
    }
    expect(h.output.map(({ count }) => count)).toEqual([1, 11, 21, 31]);
  });

  test('a session that late data joins to another names both', async () => {
    const h = await start(sessionWindow({ gapMs: 100 }));
    await h.push(at(0), at(150), at(300), at(75, 1, 'b'));
    await h.advance(SECOND);
    const spans = [0, 150].map((from) => ({ start: TODAY + from, end: TODAY + from + 100 }));
    expect(h.output).toMatchObject([
      ...spans,
      { start: TODAY, end: TODAY + 250, count: 3, revision: 1, replaces: spans },
    ]);
  });

  test('a result neither changes later, nor spoils the next by using up its accumulator', async () => {
    const aggregate = { ...listValues, result: (values) => ({ last: values.pop(), values }) };
    const h = await start(tumblingWindow({ sizeMs: 10, aggregate }));
    await h.push(at(0, 1), at(1, 2), at(10), at(2, 3));
    await h.advance(SECOND);
    expect(h.output).toMatchObject([
      { values: [1], last: 2 },
      { values: [1, 2], last: 3 },
    ]);
  });

  test('after amendMs a silent key has let its windows go, and a late reading is a dead letter', async () => {
    const h = await start(tumblingWindow({ sizeMs: MINUTE, amendMs: HOUR }));
    await h.push(at(0), at(MINUTE));
    await h.advance(HOUR);
    await h.push(at(1));
    await h.advance(DAY);
    expect(h.output).toHaveLength(2);
    expect(h.rejected).toMatchObject([{ value: at(1), reason: expect.stringContaining('amendMs') }]);
  });

  test('no more windows are kept than closed within amendMs', async () => {
    const { state, implementations } = tumblingWindow({ sizeMs: MINUTE, amendMs: 5 * MINUTE });
    const held = [];
    const counting = (ctx) =>
      pipe(
        tap(() => held.push(ctx.state.map('kept').size + ctx.state.list('expiries').length)),
        implementations.incremental.build(ctx),
      );
    const h = await start(defineOperator('counting', { state, implementations: { counting } }));
    for (const i of range(40)) {
      await h.push(at(i * MINUTE), at((i - 2) * MINUTE, 1, 'behind'), at((i - 3) * MINUTE, 1, 'further'));
      await h.advance(MINUTE);
    }
    expect(Math.max(...held.slice(60))).toBe(Math.max(...held.slice(0, 60)));
    expect(held.at(-1)).toBeGreaterThan(0);
  });

  test('what the broker kept during a long stop still amends', async () => {
    const h = await start(tumblingWindow({ sizeMs: MINUTE, amendMs: HOUR }));
    await h.push(at(0), at(MINUTE));
    await h.restart(DAY);
    await h.advance(SECOND);
    await h.push(at(1));
    await h.advance(SECOND);
    expect(h.output.at(-1)).toMatchObject({ start: TODAY, count: 2, revision: 1 });
  });

  test('a republished reading is not counted again', async () => {
    const h = await start(tumblingWindow({ sizeMs: MINUTE }));
    await h.push(at(0));
    await h.advance(HOUR);
    await h.push(at(0));
    await h.advance(HOUR);
    expect(h.output).toMatchObject([{ count: 1 }]);
    expect(h.rejected).toMatchObject([{ reason: expect.stringContaining('repeats') }]);
  });

  test('a closed window is never begun again, however far apart the windows are', async () => {
    const h = await start(tumblingWindow({ sizeMs: MINUTE, amend: false }));
    const weekly = range(100).map((i) => at((i - 100) * 7 * DAY));
    await h.push(...weekly);
    await h.advance(DAY);
    await h.push(...weekly);
    await h.advance(DAY);
    expect([h.output.length, h.rejected.length]).toEqual([100, 100]);
  });

  test('a window with no result does not make a dead letter of the tuple that closed it', async () => {
    const aggregate = { ...listValues, result: ([value]) => ({ text: value.toFixed() }) };
    const h = await start(tumblingWindow({ sizeMs: 10, aggregate }));
    await h.push(at(0, null), at(10, 7));
    await h.advance(SECOND);
    expect(h.rejected).toMatchObject([
      { value: { start: TODAY, accumulator: [null] }, reason: expect.stringContaining('no result') },
    ]);
  });

  const same = () => map((window) => window);
  test.each([
    ['only stateless steps', (s) => s.pipe('a', same()).buffer('b').pipe('c', same()), {}, true],
    ['state behind a buffer', (s) => s.buffer('b').pipe('c', kalman()), {}, false],
    [
      'an RxJS operator with state',
      (s) =>
        s.pipe(
          'a',
          scan((n) => n + 1, 0),
        ),
      {},
      false,
    ],
    ['a volatile operator', (s) => s.pipe('a', volatile(pairwise())), {}, false],
    ['state, if it is asked for', (s) => s.pipe('a', pairwise()), { amend: true }, true],
  ])('with %s after the window, amending is as it should be', async (_, after, options, amends) => {
    const sink = () => defineSink('none', { open: () => ({ async write() {} }) });
    const made = topology('late', (t) => {
      const input = t.source('in', defineSource('in', { open() {} })).keyBy(series);
      input.pipe('beside', kalman()).sink('smooth', sink());
      const windows = input.pipe('window', tumblingWindow({ sizeMs: 10, ...options }));
      windows.sink('windows', sink());
      after(windows).sink('out', sink());
    });
    const t = await testTopology(made, { now: TODAY });
    await t.push('in', at(0), at(10), at(1));
    await t.advance(SECOND);
    expect(t.output('windows').map(({ revision }) => revision)).toEqual(amends ? [0, 1] : [0]);
    expect(t.rejected.filter(({ step }) => step === 'window')).toHaveLength(amends ? 0 : 1);
  });
});

describe('waiting for a device', () => {
  /** Delivers the readings of each minute in batches, with a second of jitter. */
  async function deliver(h, minutes, batches) {
    for (const batch of range(batches)) {
      await h.advance(TODAY + (7 + (batch + 1) * minutes) * MINUTE + (batch % 2) * SECOND - h.now);
      await h.push(...range(minutes).map((i) => at((7 + batch * minutes + i) * MINUTE)));
    }
  }

  test.each([true, false])('a 15-minute meter with jitter gives sums of 15 (amend: %s)', async (amend) => {
    const h = await start(tumblingWindow({ sizeMs: 15 * MINUTE, amend }));
    await deliver(h, 15, 8);
    expect(h.output.map(({ sum }) => sum)).toEqual([8, 15, 15, 15, 15, 15, 15, 15]);
    expect(h.rejected).toEqual([]);
  });

  test('an hourly upload is waited for once it has come twice, and not for ever', async () => {
    const h = await start(tumblingWindow({ sizeMs: 5 * MINUTE }));
    await deliver(h, 60, 8);
    expect(h.output.filter(({ revision }) => revision > 0)).toHaveLength(2);
    expect(
      latest(h.output)
        .slice(1)
        .filter(({ sum }) => sum !== 5),
    ).toEqual([]);
    await h.advance(90 * MINUTE);
    expect(h.output.at(-1)).toMatchObject({ start: TODAY + 485 * MINUTE, sum: 2 });
  });

  test('a device that takes one reading an hour does not hold its window for the hour', async () => {
    const h = await start(tumblingWindow({ sizeMs: MINUTE }));
    for (const hour of range(5)) {
      await h.push(at(hour * HOUR));
      await h.advance(2 * MINUTE);
      expect(h.output).toHaveLength(hour + 1);
      await h.advance(58 * MINUTE);
    }
  });

  test('averages go on while values change under a frozen last_seen', async () => {
    const made = topology('frozen', (t) => {
      t.source('in', fromMqtt('z/#'))
        .pipe('parse', senmlParse())
        .keyBy(series)
        .pipe('window', tumblingWindow({ sizeMs: 5 * MINUTE }))
        .sink('out', toMqtt());
    });
    const t = await testTopology(made, { now: TODAY });
    for (const i of range(60)) {
      await t.publish('z/probe', { last_seen: '2025-05-31T09:00:00Z', temperature: Math.floor(i / 2) });
      if (i === 30) await t.restart();
      await t.advance(30 * SECOND);
    }
    await t.advance(HOUR);
    const windows = latest(t.output('out'));
    expect(windows.map(({ count }) => count)).toEqual([4, 6, 10, 10, 10, 10, 10]);
    expect(windows.at(-1)).toMatchObject({ start: TODAY + 25 * MINUTE, mean: 27 });
    expect(t.rejected).toEqual([]);
    expect(t.warnings.join()).toContain('timed by their arrival');
  });
});
