import { defineOperator } from 'freshet';
import { series, silence, threshold, tumblingWindow } from 'freshet/operators';
import { testOperator } from 'freshet/testing';
import { bufferCount, debounceTime, map, pipe } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { TaskLetters } from '../../src/worker/dead-letters/task-letters.js';
import { whyNotReplayable } from '../../src/api/letter.js';

const MINUTE = 60_000;

/** Runs `operator` behind a fault, and gives what mends the fault and replays the letters. */
async function withLetters(make, options) {
  let isBroken = false;
  const fault = (value) => {
    if (isBroken) throw new Error('broken');
    return value;
  };
  const h = await testOperator(make(map(fault)), options);
  const { tasks, topology } = h.run;
  const task = tasks.get('operator');
  const order = { instance: 0, isHead: false, unit: { step: 'operator', parallelism: 1 } };
  const letters = new TaskLetters(task, order, topology, () => {});
  task.host.reject = async (_, reason, rejected) => letters.add(reason, rejected);
  async function replay() {
    const all = letters.take();
    expect(all.flatMap((letter) => whyNotReplayable(topology, letter) ?? [])).toEqual([]);
    await letters.redeliver(all);
    await h.advance(1);
  }
  return { h, letters, replay, setBroken: (broken) => (isBroken = broken) };
}

it.each([
  ['bufferCount', bufferCount(2), [[2, 4]]],
  ['debounceTime', debounceTime(5), [4]],
])('a letter that %s had held goes on from there', async (_, holder, expected) => {
  const doubled = map((n) => 2 * n);
  const { h, replay, setBroken } = await withLetters((fault) => pipe(doubled, holder, fault));
  setBroken(true);
  await h.push(1, 2);
  await h.advance(5);
  await replay();
  expect(h.output).toEqual([]);
  setBroken(false);
  await replay();
  expect(h.output).toEqual(expected);
});

describe('letters that are replayed beside live readings', () => {
  const reading = (time, value) => ({ sensor: 'a', name: 't', time, value });

  /** Ten minutes of warm readings are rejected, and replayed after ten of cold ones. */
  async function replayedInto(operator, skew = 0) {
    const [{ build }] = Object.values(operator.implementations);
    const make = (fault) =>
      defineOperator('faulty', {
        state: operator.state,
        implementations: { only: (context) => pipe(fault, build(context)) },
      });
    const { h, letters, replay, setBroken } = await withLetters(make, { keyBy: series });
    for (let minute = 0; minute < 20; minute++) {
      setBroken(minute < 10);
      await h.push(reading(h.now + skew, minute < 10 ? 20 : 1));
      await h.advance(MINUTE);
    }
    await replay();
    return { h, letters };
  }

  it('raise no silence', async () => {
    expect((await replayedInto(silence({ afterMs: 5 * MINUTE }))).h.output).toEqual([]);
  });

  it.each([0, -500])('raise no threshold, with a clock %i ms ahead', async (skew) => {
    const { h, letters } = await replayedInto(threshold({ above: 8 }), skew);
    expect([h.output, letters.take().length]).toEqual([[], 10]);
  });

  it("fill their windows, and leave the device's present one open", async () => {
    const { h, letters } = await replayedInto(tumblingWindow({ sizeMs: 3 * MINUTE, amend: true }));
    await h.push(reading(h.now, 1));
    await h.advance(10 * MINUTE);
    const sumsFrom = (minute) =>
      h.output.filter(({ start }) => start === minute * MINUTE).map(({ sum }) => sum);
    expect([0, 3, 6, 9, 18].map(sumsFrom)).toEqual([[60], [60], [60], [2, 22], [3]]);
    expect(letters.take()).toEqual([]);
  });
});
