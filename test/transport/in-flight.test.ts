import fc from 'fast-check';
import { expect, it } from 'vitest';
import { InFlight } from '../../src/transport/mqtt/in-flight.js';

it('agrees with a Map, whatever the order of acknowledgements, as ids start again', () => {
  const step = fc.option(fc.nat(), { freq: 2 });
  const property = fc.property(
    fc.integer({ min: 1, max: 9 }),
    fc.array(step, { size: 'large' }),
    (capacity, steps) => {
      const [inFlight, model] = [new InFlight(capacity), new Map()];
      inFlight.lastId = 65_520;
      for (const [item, acknowledged] of steps.entries()) {
        if (acknowledged === null && model.size < capacity) {
          const id = inFlight.add(item);
          expect([model.has(id), id >= 1 && id <= 65_535]).toEqual([false, true]);
          model.set(id, item);
        } else {
          // Some ids are not in flight, and share a slot with one that is.
          const ids = [...model.keys()].flatMap((id) => [id, id + capacity]);
          const id = ids[(acknowledged ?? 0) % ids.length] ?? 1;
          expect(inFlight.take(id)).toBe(model.get(id));
          model.delete(id);
        }
        expect([inFlight.size, inFlight.values()]).toEqual([model.size, [...model.values()]]);
      }
    },
  );
  fc.assert(property, { seed: 1, numRuns: 100 });
});
