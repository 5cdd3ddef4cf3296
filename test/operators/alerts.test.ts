import fc from 'fast-check';
import { series, silence, threshold } from 'freshet/operators';
import { testOperator } from 'freshet/testing';
import { describe, expect, test } from 'vitest';

const at = (time, value, sensor = 'a') => ({ sensor, name: 't', time, value });
const start = (operator, now = 0) => testOperator(operator, { keyBy: series, now });
const events = (h) => h.output.map(({ state, time }) => `${state} ${time}`);

describe('threshold', () => {
  test("does not take a reading's time of arrival for its device's clock", async () => {
    const h = await start(threshold({ above: 8 }), 9_000);
    await h.push(at(1_000, 1), at(9_000.001, 1), at(2_000, 9));
    expect([events(h), h.rejected]).toEqual([['raised 2000'], []]);
  });

  test('hears what the broker kept during a stop before it ends a hold', async () => {
    const h = await start(threshold({ above: 8, holdMs: 600_000 }));
    await h.push(at(0, 9), at(0, 9, 'b'));
    await h.restart(3_600_000);
    await h.advance(9_999);
    await h.push(at(60_000, 4));
    expect(h.output).toEqual([]);
    await h.advance(1);
    expect(h.output).toMatchObject([{ state: 'raised', time: 600_000, reading: { sensor: 'b' } }]);
  });

  test('fires when the hold time passes with no further reading, across a restart', async () => {
    const h = await start(threshold({ above: 8, holdMs: 600 }));
    await h.push(at(5_000, 9));
    await h.advance(599);
    await h.restart();
    expect(h.output).toEqual([]);
    await h.advance(1);
    expect(h.output).toMatchObject([
      {
        kind: 'threshold',
        step: expect.any(String),
        state: 'raised',
        since: 5_000,
        time: 5_600,
        reading: { value: 9 },
      },
    ]);
  });

  test('a good reading starts the hold time again, and the limit itself is good', async () => {
    const h = await start(threshold({ above: 8, holdMs: 600, hysteresis: 1 }));
    await h.push(at(0, 9), at(500, 8), at(550, 9), at(1_100, 9), at(1_140, 5));
    await h.advance(10_000);
    expect(h.output).toEqual([]);
  });

  test('clears only past the hysteresis, at either limit', async () => {
    const h = await start(threshold({ above: 8, below: 2, hysteresis: 1 }));
    await h.push(...[5, 8.1, 7.5, 8.5, 7, 1, 2.5, 3].map((value, time) => at(time, value)));
    expect(events(h)).toEqual(['raised 1', 'cleared 4', 'raised 5', 'cleared 7']);
  });

  test('an incident has one alertId and each event its own id, even when the clock is stuck', async () => {
    const h = await start(threshold({ above: 8 }));
    await h.push(at(0, 9), at(0, 1), at(0, 9), at(0, 1), at(0, 9, 'b'));
    const alertIds = h.output.map((alert) => alert.alertId);
    expect(alertIds.map((id) => alertIds.indexOf(id))).toEqual([0, 0, 2, 2, 4]);
    expect(new Set(h.output.map((alert) => alert.id)).size).toBe(5);
  });

  test('a wild timestamp neither cuts the hold time short nor hides later readings', async () => {
    const now = Date.UTC(2025, 0);
    const h = await start(threshold({ above: 8, holdMs: 600 }));
    await h.push(at(now, 9), at(Date.UTC(2099, 0), 9), at(0, 9));
    expect(h.output).toEqual([]);
    await h.push(at(now + 600, 9), at(now + 700, 1));
    expect(events(h)).toEqual([`raised ${now + 600}`, `cleared ${now + 700}`]);
  });

  test('a late reading neither raises nor clears, across a restart', async () => {
    const h = await start(threshold({ above: 8, holdMs: 600 }));
    await h.push(at(1_000, 4), at(2_000, 4));
    await h.restart();
    await h.push(at(1_100, 9), at(1_900, 9), at(3_000, 9), at(3_600, 9));
    await h.advance(3_600_000);
    await h.push(at(2_500, 4), at(3_700, 9));
    await h.advance(3_600_000);
    await h.push(at(2_600, 4));
    expect(events(h)).toEqual(['raised 3600']);
    expect(h.rejected.map(({ value }) => value.time)).toEqual([1_100, 1_900, 2_500, 2_600]);
  });

  test('an old good reading that a bridge keeps republishing clears nothing', async () => {
    const h = await start(threshold({ above: 8 }), 10_000);
    await h.push(at(1_000, 4), at(2_000, 9));
    for (let i = 0; i < 5; i++) {
      await h.advance(60_000);
      await h.push(at(1_000, 4));
    }
    expect(events(h)).toEqual(['raised 2000']);
    expect(h.rejected).toHaveLength(5);
  });

  test("a dead probe's republished reading does not clear the alert of another under its key", async () => {
    const h = await testOperator(threshold({ above: 8 }), { keyBy: () => 'room' });
    await h.push(at(1_000, 4, 'dead'), at(2_000, 9), at(1_000, 4, 'dead'));
    expect(events(h)).toEqual(['raised 2000']);
  });

  test("no device's clock is forgotten, however many share a key", async () => {
    const h = await testOperator(threshold({ above: 8 }), { keyBy: () => 'site', now: 5_000 });
    await h.push(...Array.from({ length: 10_100 }, (_, i) => at(2_000, 4, `p${i}`)));
    await h.restart();
    await h.push(at(1_000, 9, 'p0'), at(1_000, 9, 'p50'));
    expect(h.output).toEqual([]);
    expect(h.rejected).toHaveLength(2);
  });

  test.each([
    ['was reset', [1e12, 1e12 + 1]],
    ['was a little ahead once', [0, 600_000]],
  ])('a device whose clock %s counts again after clockResetMs', async (_, times) => {
    const h = await start(threshold({ above: 8 }));
    await h.push(...times.map((time) => at(time, 4)), at(10, 9));
    await h.advance(59_999);
    await h.push(at(20, 9));
    await h.restart();
    await h.advance(1);
    await h.push(at(30, 9), at(40, 4));
    expect(events(h)).toEqual(['raised 30', 'cleared 40']);
  });

  test.each([
    ['a first time in the far future', 4e12],
    ['a reading that is dated by its arrival', 9_000],
  ])('%s makes no reading late', async (_, time) => {
    const h = await start(threshold({ above: 8 }), 9_000);
    await h.push(at(time, 4), at(4_000, 9));
    expect(events(h)).toEqual(['raised 4000']);
  });

  test('no reading is late with a clockResetMs of 0', async () => {
    const h = await start(threshold({ above: 8, clockResetMs: 0 }));
    await h.push(at(5, 4), at(1, 9));
    expect(events(h)).toEqual(['raised 1']);
  });

  test("a device is not late by another's clock", async () => {
    const h = await testOperator(threshold({ above: 8 }), { keyBy: () => 'room' });
    await h.push(at(9_000, 4, 'ahead'), at(1_000, 9));
    expect(events(h)).toEqual(['raised 1000']);
  });

  test('a fast replay with restarts gives the events of the live run, ids included', () => {
    const step = fc.record({
      gap: fc.nat(400),
      value: fc.integer({ min: 5, max: 11 }),
      restart: fc.boolean(),
    });
    return fc.assert(
      fc.asyncProperty(fc.array(step, { maxLength: 40, size: 'max' }), async (steps) => {
        const operator = threshold({ above: 8, holdMs: 300, hysteresis: 2 });
        const [live, replay] = [await start(operator), await start(operator, 1e12)];
        let time = 0;
        for (const { gap, value, restart } of steps) {
          time += gap;
          await live.advance(gap);
          if (restart) await replay.restart();
          for (const h of [live, replay]) await h.push(at(time, value));
        }
        for (const h of [live, replay]) await h.advance(300);
        expect(replay.output).toEqual(live.output);
      }),
      { seed: 8, numRuns: 50 },
    );
  });

  test('a reading that is not a number is rejected, and clears nothing', async () => {
    const h = await start(threshold({ above: 8 }));
    await h.push(at(0, 9), at(1, null), at(2, NaN), at(undefined, 1));
    expect(h.rejected).toHaveLength(3);
    expect(events(h)).toEqual(['raised 0']);
  });

  test('refuses limits that could never be met', async () => {
    await expect(start(threshold({}))).rejects.toThrow('"above", "below" or both');
    await expect(start(threshold({ above: 3, below: 2, hysteresis: 1 }))).rejects.toThrow('no room');
  });
});

describe('silence', () => {
  test('is raised once for the quiet key, and cleared however much later it speaks', async () => {
    const month = 30 * 86_400_000;
    const h = await start(silence({ afterMs: 100 }));
    await h.push(at(0, 1), at(0, 1, 'b'));
    await h.advance(99);
    await h.push(at(99, 1, 'b'));
    await h.advance(1);
    expect(h.output).toMatchObject([
      { kind: 'silence', state: 'raised', since: 0, time: 100, reading: at(0, 1) },
    ]);
    await h.advance(month);
    await h.restart();
    await h.push(at(month, 2));
    expect(events(h)).toEqual(['raised 100', 'raised 199', `cleared ${month + 100}`]);
    expect(h.output[2].alertId).toBe(h.output[0].alertId);
  });

  describe('behind a bridge that republishes', () => {
    const [HOUR, NOW] = [3_600_000, Date.UTC(2025, 5, 1)];
    const message = (time, value = 4) => [at(time, value), { ...at(time, 60), name: 'humidity' }];
    const states = (h) => h.output.map(({ state }) => state);
    async function heard() {
      const h = await testOperator(silence({ afterMs: HOUR / 2 }), { keyBy: (r) => r.sensor, now: NOW });
      await h.push(...message(NOW - 60_000), ...message(NOW - 5));
      return h;
    }

    test.each([
      ['last', [NOW - 5]],
      ['earlier', [NOW - 60_000]],
      ['last two', [NOW - 60_000, NOW - 5]],
    ])("stays raised at a dead probe's %s readings, until a new one", async (_, times) => {
      const h = await heard();
      for (let i = 0; i < 3; i++) {
        await h.advance(HOUR);
        await h.restart();
        await h.push(...times.flatMap((time) => message(time)));
      }
      expect(states(h)).toEqual(['raised']);
      await h.push(...message(h.now - 5));
      expect(states(h)).toEqual(['raised', 'cleared']);
    });

    test.each([
      ['repeats its last reading', () => message(NOW - 5), ['raised']],
      ['has new values under a frozen timestamp', (i) => message(NOW - 5, i), []],
      ['has had its clock set back', (i) => message(NOW - 24 * HOUR + i * 300_000), []],
    ])('knows whether a probe that %s is alive', async (_, next, expected) => {
      const h = await heard();
      for (let i = 0; i < 12; i++) {
        await h.advance(300_000);
        await h.push(...next(i));
      }
      expect(states(h)).toEqual(expected);
    });
  });

  test('does not count the time for which the run was stopped', async () => {
    const h = await start(silence({ afterMs: 100 }));
    await h.push(at(0, 1), at(0, 1, 'b'));
    await h.restart(5_000);
    await h.advance(99);
    await h.push(at(50, 1));
    expect(h.output).toEqual([]);
    await h.advance(1);
    expect(h.output).toMatchObject([{ state: 'raised', since: 0, time: 5_100, reading: { sensor: 'b' } }]);
  });

  test('is not put off by restarts that come more often than its wait', async () => {
    const hour = 3_600_000;
    const h = await start(silence({ afterMs: 25 * hour }));
    await h.push(at(0, 1));
    await h.advance(24 * hour);
    await h.restart(5_000);
    await h.advance(hour);
    expect(events(h)).toEqual([`raised ${25 * hour}`]);
  });

  test('ids do not depend on when the readings arrive, and differ between silences', async () => {
    async function idsFrom(now) {
      const h = await start(silence({ afterMs: 100 }), now);
      for (const [value, time] of [7, 7, 500].entries()) {
        await h.push(at(time, value));
        await h.advance(200);
      }
      return h.output.map((alert) => alert.id);
    }
    const ids = await idsFrom(0);
    expect(new Set(ids).size).toBe(5);
    expect(await idsFrom(1e12)).toEqual(ids);
  });
});
