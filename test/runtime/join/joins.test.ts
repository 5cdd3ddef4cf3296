import { defineOperator, defineSink, defineSource, topology } from 'freshet';
import { fromMqtt, isNumeric, senmlParse, toMqtt } from 'freshet/operators';
import { testTopology } from 'freshet/testing';
import { filter, ignoreElements, map, merge, tap } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { Tuple } from '../../../src/runtime/tuple.js';
import { byKey, Rig, twoSources } from './rig.js';

const HOUR_MS = 3_600_000;
const at = (time, key = 'a') => ({ key, time });
const times = (left, right) => [left?.time, right?.time];
const latest = (options, combine = times) =>
  twoSources((l, r) => byKey(l).joinLatest('step', byKey(r), combine, options));
const broadcast = () => twoSources((l, r) => byKey(l).joinLatest('step', r.broadcast(), times));
const within = (options, combine = times) =>
  twoSources((l, r) => byKey(l).joinWithin('step', byKey(r), { withinMs: 10, ...options }, combine));
const reasons = ({ rejected }) => rejected.map(({ reason }) => reason.split(':')[0]);
const valuesOf = ({ results }) => results.map(({ value }) => value);
const upTo = (time, complete = time) => ({ watermark: time, complete });

it("prices readings, in the manual's topology", async () => {
  // #region priced
  const priced = topology('priced', (t) => {
    const tariffs = t.source('tariffs', fromMqtt('tariffs')).pipe('tariff', senmlParse());
    t.source('meters', fromMqtt('meters/+'))
      .pipe('parse', senmlParse())
      .pipe('numbers', filter(isNumeric))
      .keyBy(({ sensor }) => sensor)
      .joinLatest('price', tariffs.broadcast(), (reading, tariff) => ({ ...reading, price: tariff?.value }))
      .sink('out', toMqtt());
  });
  // #endregion
  const h = await testTopology(priced, { now: 1.8e12 });
  await h.publish('meters/barn', [{ n: 'energy', v: 2 }]);
  await h.publish('tariffs', [{ n: 'price', v: 0.3, t: -60 }]);
  await h.advance(5_000);
  expect(h.output('out')).toMatchObject([{ value: 2, price: 0.3 }]);
});

describe('joinLatest', () => {
  it('waits 5 s after a start, and then not at all for a silent right side', async () => {
    const h = await testTopology(latest());
    await h.push('left', at(10));
    await h.advance(4_999);
    expect(h.output('out')).toEqual([]);
    await h.advance(1);
    await h.push('left', at(20));
    expect(h.output('out')).toEqual([
      [10, undefined],
      [20, undefined],
    ]);
  });

  it.each([latest(), broadcast()])('answers as soon as the right side has passed', async (made) => {
    const h = await testTopology(made);
    await h.push('left', at(10), at(30));
    await h.push('right', at(10), at(20));
    expect(h.output('out')).toEqual([[10, 10]]);
  });

  it('waits no longer than waitMs while other keys flow', async () => {
    const h = await testTopology(latest({ waitMs: 2_000 }));
    await h.advance(10_000);
    await h.push('right', at(1), at(1, 'b'));
    await h.push('left', at(10));
    await h.advance(1_999);
    expect(h.output('out')).toEqual([]);
    await h.advance(1);
    expect(h.output('out')).toEqual([[10, 1]]);
  });

  it('joins two parts of one message, though the right side was silent', async () => {
    const made = topology('test', (t) => {
      const all = byKey(t.source('in', defineSource('in', { open() {} })));
      all
        .joinLatest('step', all.pipe('copy', filter(Boolean)), times)
        .sink('out', defineSink('out', { open() {} }));
    });
    const h = await testTopology(made);
    for (const time of [1, 2]) await h.advance(60_000).then(() => h.push('in', at(time)));
    await h.advance(5_000);
    expect([h.output('out'), h.rejected]).toEqual([
      [
        [1, 1],
        [2, 2],
      ],
      [],
    ]);
  });

  it('keeps a late right tuple, and makes a dead letter of it only if it would have changed a result', async () => {
    const h = await testTopology(latest());
    await h.advance(5_000);
    await h.push('left', at(10));
    await h.push('right', at(11), at(5), at(5));
    await h.advance(30 * 24 * HOUR_MS);
    await h.restart(HOUR_MS);
    await h.push('left', at(7), at(99));
    await h.advance(5_000);
    expect(h.output('out')).toEqual([
      [10, undefined],
      [7, 5],
      [99, 11],
    ]);
    expect([reasons(h), h.rejected[0].value, h.drops]).toEqual([['late'], at(5), { repeat: 1 }]);
  });

  it.each([latest(), broadcast()])('rejects every late right tuple that a result lacks', async (made) => {
    const h = await testTopology(made);
    await h.advance(5_000);
    await h.push('left', at(10));
    await h.push('right', at(3), at(5), at(10), at(11));
    expect(h.output('out')).toEqual([[10, undefined]]);
    expect(h.rejected.map(({ value }) => value)).toEqual([at(3), at(5), at(10)]);
  });

  it('lets one wild left time cost its key no more than one dead letter', async () => {
    const h = await testTopology(latest());
    await h.advance(5_000);
    await h.push('left', at(4e12));
    await h.push('right', at(3), at(5), at(7));
    expect(h.rejected.map(({ value }) => value)).toEqual([at(3)]);
  });

  it('forgets old right tuples, and rejects a left one that needed them', async () => {
    const h = await testTopology(latest());
    for (let hour = 0; hour < 4; hour++) {
      await h.push('right', ...Array.from({ length: 300 }, (_, n) => at(hour * HOUR_MS + n)));
      await h.advance(HOUR_MS);
    }
    await h.push('left', at(5), at(2 * HOUR_MS + 5), at(-1));
    expect(h.output('out')).toEqual([
      [2 * HOUR_MS + 5, 2 * HOUR_MS + 5],
      [-1, undefined],
    ]);
    expect(reasons(h)).toEqual(['late']);
  });

  it.each([latest(), broadcast()])('lets no wrong clock spoil another key', async (made) => {
    const h = await testTopology(made);
    await h.push('right', at(1, 'good'));
    await h.push('left', at(4e12, 'wild'), at(NaN, 'wild'), at(5, 'good'));
    await h.advance(5_001);
    await h.push('left', at(4e12, 'wild'));
    await h.push('right', at(6, 'good'));
    await h.push('left', at(9, 'good'));
    await h.push('right', at(8, 'good'), at(10, 'good'));
    expect(h.output('out').filter(([time]) => time < 10)).toEqual([
      [5, 1],
      [9, 8],
    ]);
    expect(reasons(h)).toEqual(['a left tuple needs a time that is a finite number of ms']);
  });

  it('waits for a right side that is away, up to maxWaitMs', async () => {
    const rig = await new Rig(latest({ maxWaitMs: 2 * HOUR_MS })).start(1, [1]);
    rig.send('left', { value: at(10), at: 10 });
    for (const side of ['left', 'right']) rig.send(side, upTo(HOUR_MS));
    expect(valuesOf(rig)).toEqual([]);
    for (const side of ['left', 'right']) rig.send(side, upTo(2 * HOUR_MS + 6_000));
    expect(valuesOf(rig)).toEqual([[10, undefined]]);
  });
});

describe('joinWithin', () => {
  it('pairs a late tuple while its partner is kept, and rejects it after that', async () => {
    const h = await testTopology(within());
    await h.push('left', at(100));
    await h.advance(HOUR_MS);
    await h.push('right', at(110), at(111));
    await h.advance(60_000);
    await h.push('right', at(95));
    expect([h.output('out'), reasons(h)]).toEqual([[[100, 110]], ['late']]);
  });

  it('rejects a pair whose half was emitted as unmatched', async () => {
    const h = await testTopology(within({ unmatched: 'left' }));
    await h.advance(5_000);
    await h.push('left', at(100));
    await h.advance(10);
    await h.push('right', at(105));
    expect(h.output('out')).toEqual([[100, undefined]]);
    expect(h.rejected).toMatchObject([{ value: { left: at(100), right: at(105) } }]);
  });
});

it.each([latest, within])('replays the dead letter of a combine that threw, once', async (join) => {
  let isBroken = true;
  const rig = await new Rig(join({}, (l, r) => (isBroken ? l.no.such.field : times(l, r)))).start();
  rig.send('left', { value: at(10), at: 10 });
  rig.send('right', { value: at(5), at: 11 });
  for (const side of ['left', 'right']) rig.send(side, upTo(60_000));
  await rig.idle();
  isBroken = false;
  for (const { value, key, origin, branch, heldBy } of rig.rejected.map(({ tuple }) => tuple))
    rig.step[0].redeliverInput(Object.assign(new Tuple(value, key, origin, branch), { heldBy }));
  expect(valuesOf(rig)).toEqual([[10, 5]]);
});

it.each([
  [(l, r) => l.joinLatest('j', byKey(r), times), 'its left side has no key'],
  [
    (l, r) => byKey(l).joinLatest('j', r, times),
    'its right side has no key: give it a keyBy, or broadcast it',
  ],
  [(l, r) => l.joinLatest('j', r.broadcast(), times, { parallelism: 2 }), 'to run in parallel'],
  [(l, r) => byKey(l).joinWithin('j', r.broadcast(), { withinMs: 1 }, times), 'can be a broadcast'],
  [(l, r) => byKey(l).joinWithin('j', byKey(r), {}, times), 'withinMs'],
  [(l) => byKey(l).joinLatest('j', times), 'takes a stream'],
])('refuses a join that cannot work: %#', (build, problem) => {
  expect(() => twoSources(build)).toThrow(problem);
});

describe('timers after a merge', () => {
  const quiet = defineOperator('quiet', {
    state: { timers: true },
    implementations: {
      only: (context) => (input) =>
        merge(
          input.pipe(
            tap(() => context.state.wakeAt(context.now + 100)),
            ignoreElements(),
          ),
          context.wakes,
        ),
    },
  });

  it.each([
    ['at the merge', (merged) => merged],
    [
      'further on',
      (merged) =>
        merged.pipe(
          'between',
          map((value) => value),
        ),
    ],
  ])('fire by the slowest input, %s', async (_, extend) => {
    const rig = await new Rig(twoSources((l, r) => byKey(extend(l.merge(r))).pipe('step', quiet))).start();
    rig.send('left', { value: at(0), at: 0 });
    rig.send('left', { value: at(0), at: 150 });
    rig.send('left', upTo(1_000));
    rig.send('right', upTo(90));
    expect(valuesOf(rig)).toEqual([]);
    rig.send('right', upTo(1_000));
    expect(valuesOf(rig)).toEqual([250]);
  });
});
