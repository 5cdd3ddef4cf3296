import { declarePart, z, type OperatorContext, type OperatorSpec, type OptionsOf } from 'freshet';
import { map } from 'rxjs';
import type { Reading } from '../reading.js';
import { addToSet, capacityOf, emptySet, type HashSet } from './hash-set.js';
import { hash64 } from './hash64.js';
import { addToSketch, sketchOf, type Sketch } from './hyperloglog.js';

export const declaration = declarePart({
  name: 'distinctCount',
  summary:
    'Emits, for each input, how many different sensors its key has seen. `exact` keeps a 64-bit hash of ' +
    'each. `sketch` does so only until a HyperLogLog is smaller, and then stays at that size.',
  options: z.strictObject({
    of: z.enum(['sensor', 'name', 'value']).default('sensor').describe('What is counted.'),
    precision: z
      .int()
      .min(8)
      .max(20)
      .default(15)
      .describe('A sketch takes 2^precision bytes. Its standard error is 0.5% at 15, and doubles at 13.'),
    maxExact: z
      .int()
      .min(1)
      .max(10_000_000)
      .default(500_000)
      .describe('Past this count, `exact` warns and goes on as a sketch. The default takes 8 MiB.'),
  }),
});

type Counted = Pick<Reading, 'sensor' | 'time'> & Partial<Pick<Reading, 'name' | 'value'>>;
type Seen = HashSet | Sketch;

export interface Count {
  time: number;
  value: number;
}

const isExact = (seen: Seen): seen is HashSet => 'slots' in seen;

export function distinctCount(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, ({ of, precision, maxExact }): OperatorSpec<Counted, Count, Seen> => {
    const registers = 2 ** precision;
    const limitTo = (limit: number, seen: Seen): Seen =>
      isExact(seen) && seen.count > limit ? sketchOf(seen, registers) : seen;
    const shrink = (seen: Seen): Seen => limitTo(capacityOf(registers), seen);

    const count = ({ state }: OperatorContext<Seen>, bound: (seen: Seen) => Seen) =>
      map((input: Counted): Count => {
        if (input[of] === undefined) throw new Error(`there is no "${of}" to count`);
        const hash = hash64(String(input[of]));
        const seen = state.get() ?? emptySet();
        if (isExact(seen)) addToSet(seen, hash);
        else addToSketch(seen, hash);
        state.set(bound(seen));
        return { time: input.time, value: Math.round(seen.count) };
      });

    return {
      state: { maxKeys: 10_000, bytesOf: (seen) => (isExact(seen) ? seen.slots : seen.registers).byteLength },
      implementations: {
        exact: (context) =>
          count(context, (seen) => {
            const bounded = limitTo(maxExact, seen);
            if (bounded !== seen)
              context.warn(`the count passed ${maxExact}, and is an estimate from now on`);
            return bounded;
          }),
        sketch: {
          build: (context) => count(context, shrink),
          adopt: shrink,
          irreversible: true,
          penaltyMs: 1,
        },
      },
    };
  });
}
