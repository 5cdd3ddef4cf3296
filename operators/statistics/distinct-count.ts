import { declarePart, z, type OperatorContext, type OperatorSpec, type OptionsOf } from 'freshet';
import { map } from 'rxjs';
import type { Reading } from '../reading.js';
import { addToSet, capacityOf, emptySet, isInSet, type HashSet } from './hash-set.js';
import { hash64 } from './hash64.js';
import { addToSketch, sketchOf, type Sketch } from './hyperloglog.js';

export const declaration = declarePart({
  name: 'distinctCount',
  summary:
    'Emits, for each input, how many different sensors its key has seen. The count is exact unless an option ' +
    'allows the `sketch`, a HyperLogLog of fixed size. A result then has `estimate: true` once it is one.',
  options: z.strictObject({
    of: z.enum(['sensor', 'name', 'value']).default('sensor').describe('What is counted.'),
    approximate: z
      .boolean()
      .optional()
      .describe(
        'Allow the sketch: under RAM pressure, and past `maxExact`. Default: only if `precision` or `maxExact` is given.',
      ),
    precision: z
      .int()
      .min(8)
      .max(20)
      .optional()
      .describe(
        'A sketch takes 2^precision bytes. Its standard error is 0.5% at the default of 15, and doubles at 13.',
      ),
    maxExact: z
      .int()
      .min(1)
      .max(10_000_000)
      .optional()
      .describe('Past this count it warns and goes on as a sketch. The default of 500,000 takes 8 MiB.'),
  }),
});

/** An exact count keeps this many in one value, which a checkpoint copies whole, and the rest one by one. */
const MAX_IN_ONE_VALUE = capacityOf(2 ** 19);

type Counted = Pick<Reading, 'sensor' | 'time'> & Partial<Pick<Reading, 'name' | 'value'>>;
type Seen = HashSet | Sketch;

export interface Count {
  time: number;
  value: number;
  /** The value comes from a sketch. */
  estimate?: true;
}

const isExact = (seen: Seen): seen is HashSet => 'slots' in seen;

export function distinctCount(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, (o): OperatorSpec<Counted, Count, Seen> => {
    const { of, precision = 15, maxExact = 500_000 } = o;
    const approximate = o.approximate ?? (o.precision ?? o.maxExact) !== undefined;
    const registers = 2 ** precision;
    const limitTo = (limit: number, seen: Seen): Seen =>
      isExact(seen) && seen.count > limit ? sketchOf(seen, registers) : seen;
    const shrink = (seen: Seen): Seen => limitTo(capacityOf(registers), seen);

    /** Without `bound`, it never becomes a sketch. */
    function count({ state }: OperatorContext<Seen>, bound?: (seen: Seen) => Seen) {
      const overflow = state.map<true>('overflow');
      function add(seen: Seen, item: string): void {
        const hash = hash64(item);
        if (!isExact(seen)) addToSketch(seen, hash);
        else if (bound || seen.count < MAX_IN_ONE_VALUE) addToSet(seen, hash);
        else if (!isInSet(seen, hash)) overflow.set(item, true);
      }
      return map((input: Counted): Count => {
        if (input[of] === undefined) throw new Error(`there is no "${of}" to count`);
        const item = String(input[of]);
        let seen = state.get() ?? emptySet();
        if (!overflow.has(item)) add(seen, item);
        state.set((seen = bound?.(seen) ?? seen));
        const result = { time: input.time, value: Math.round(seen.count) + overflow.size };
        return isExact(seen) ? result : { ...result, estimate: true };
      });
    }

    const capped = (context: OperatorContext<Seen>) => (seen: Seen) => {
      const bounded = limitTo(maxExact, seen);
      if (bounded !== seen) context.warn(`the count passed ${maxExact}, and is an estimate from now on`);
      return bounded;
    };
    return {
      state: { bytesOf: (seen) => (isExact(seen) ? seen.slots : seen.registers).byteLength },
      implementations: {
        exact: (context) => count(context, approximate ? capped(context) : undefined),
        sketch: {
          build: (context) => count(context, shrink),
          adopt: shrink,
          irreversible: true,
          penaltyMs: 1,
          onlyIfPinned: !approximate,
        },
      },
    };
  });
}
