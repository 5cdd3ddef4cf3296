// Random pipes of the durable operators over numbers, and what RxJS itself makes of them.
import fc from 'fast-check';
import { createRequire } from 'node:module';
import { makers, pipeOf } from '../../fixtures/rxjs/pipes.js';

export { pipeOf };

export const original = createRequire(import.meta.url)('rxjs');

const part = fc.tuple(fc.constantFrom(...Object.keys(makers)), fc.integer({ min: 1, max: 3 }), fc.nat(3));

export const recipes = fc.array(part, { minLength: 1, maxLength: 4, size: 'max' });

/** Subscribes at each key's first input, on virtual time. */
export function expectedOf(recipe, durationOf, inputs, end) {
  const results = [];
  for (const key of new Set(inputs.map((input) => input.key))) {
    const scheduler = new original.VirtualTimeScheduler();
    const advanceTo = (time) => {
      scheduler.maxFrames = time;
      // The scheduler's clock moves only to an action.
      scheduler.schedule(() => {}, time - scheduler.frame);
      scheduler.flush();
    };
    const source = new original.Subject();
    const own = inputs.filter((input) => input.key === key);
    advanceTo(own[0].time);
    source
      .pipe(pipeOf(original, recipe, durationOf, scheduler))
      .subscribe((value) => results.push({ key, time: scheduler.now(), value }));
    for (const { time, value } of own) {
      advanceTo(time);
      source.next(value);
    }
    advanceTo(end);
  }
  return results;
}
