// Random pipes on real tasks, restarted and rescaled at random, against RxJS itself run once for each key.
import fc from 'fast-check';
import * as durable from 'rxjs';
import { expect, it } from 'vitest';
import { expectedOf, pipeOf, recipes } from '../../support/in-process/random-pipes.js';
import { ScaledStep } from './scaled-step.js';

/** Durations differ from whole ticks, and from each other, so that RxJS's order of simultaneous timers cannot matter. */
const TICK = 1e9;
const durationOf = (ticks, position) => ticks * TICK + 100 ** position;

const event = fc.record({
  key: fc.constantFrom('a', 'b', 'c', 'd'),
  value: fc.nat(5),
  ticks: fc.constantFrom(0, 0, 1, 1, 2, 4),
  rescaleTo: fc.option(fc.integer({ min: 1, max: 3 }), { freq: 2 }),
});

it('gives what RxJS gives for each key, through restarts and rescaling', async () => {
  const events = fc.array(event, { minLength: 5, maxLength: 24, size: 'max' });
  const property = fc.asyncProperty(recipes, events, async (recipe, events) => {
    let time = 0;
    const inputs = events.map((event) => ({ ...event, time: (time += event.ticks * TICK) }));
    const end = time + 30 * TICK;
    const run = async (isDisturbed) => {
      const step = await ScaledStep.of(pipeOf(durable, recipe, durationOf));
      for (const { key, value, time, rescaleTo } of inputs) {
        if (isDisturbed && rescaleTo) await step.restart(rescaleTo, time);
        step.push(key, value, time);
      }
      await step.restart(1, end);
      step.stop();
      return step.results;
    };
    const byKey = (results) => results.toSorted((a, b) => a.key.localeCompare(b.key));

    const results = byKey(await run(true));
    expect(results.map(({ key, time, value }) => ({ key, time, value }))).toEqual(
      byKey(expectedOf(recipe, durationOf, inputs, end)),
    );
    expect(new Set(results.map(({ id }) => id)).size).toBe(results.length);
    expect(byKey(await run(false))).toEqual(results);
  });
  await fc.assert(property, { seed: 14, numRuns: Number(process.env.RUNS ?? 150) });
});
