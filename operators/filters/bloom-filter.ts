import { declarePart, emitEach, z, type OperatorSpec, type OptionsOf } from 'freshet';
import { hash64 } from '../statistics/hash64.js';

type LoadMembers = () => readonly string[] | Promise<readonly string[]>;

export const declaration = declarePart({
  name: 'bloomFilter',
  summary: 'Passes every tuple of a listed sensor, and drops nearly all others, in about ten bits a sensor.',
  options: z.strictObject({
    members: z
      .union([z.array(z.string()), z.custom<LoadMembers>((given) => typeof given === 'function')])
      .describe('The sensors, or a function that loads them on the node where the step runs.'),
    falsePositiveRate: z.number().min(1e-9).max(0.5).default(0.01).describe('The share of others that pass.'),
  }),
});

/** With fewer bits, the false-positive rate of a short list would vary widely. */
const MIN_BITS = 8_192;

class BloomFilter {
  private readonly bytes: Uint8Array;
  private readonly probes: number;

  constructor(members: readonly string[], falsePositiveRate: number) {
    const bits = (-members.length * Math.log(falsePositiveRate)) / Math.LN2 ** 2;
    this.bytes = new Uint8Array(Math.ceil(Math.max(bits, MIN_BITS) / 8));
    this.probes = Math.round(-Math.log2(falsePositiveRate));
    for (const member of members) {
      for (const bit of this.bitsOf(member)) this.bytes[Math.floor(bit / 8)]! |= 1 << (bit % 8);
    }
  }

  mayHold(text: string): boolean {
    return this.bitsOf(text).every((bit) => this.bytes[Math.floor(bit / 8)]! & (1 << (bit % 8)));
  }

  /** Double hashing. The cubic term keeps probes apart when the step shares a factor with the size. */
  private bitsOf(text: string): number[] {
    const { high, low } = hash64(text);
    const bits = [];
    for (let i = 0; i < this.probes; i++) bits.push((high + i * low + i ** 3) % (this.bytes.length * 8));
    return bits;
  }
}

export function bloomFilter<T extends { sensor: string }>(options: OptionsOf<typeof declaration>) {
  return declaration.operator(options, ({ members, falsePositiveRate }): OperatorSpec<T, T> => {
    let known: BloomFilter;
    return {
      implementations: {
        bloom: {
          async load() {
            known = new BloomFilter(Array.isArray(members) ? members : await members(), falsePositiveRate);
          },
          build: (context) =>
            emitEach((tuple, emit) =>
              known.mayHold(tuple.sensor) ? emit(tuple) : context.drop('unknown sensor'),
            ),
        },
      },
    };
  });
}
