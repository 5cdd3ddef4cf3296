import { declarePart, z, type OperatorSpec, type OptionsOf } from 'freshet';
import { map } from 'rxjs';
import { checkSize, MAX_CLASSES, type TrainingSet } from './training-set.js';

export const declaration = declarePart({
  name: 'label',
  summary: "Replaces each outcome in a training set with the class of its quantile among the set's outcomes.",
  options: z.strictObject({
    classes: z
      .array(z.string())
      .min(2)
      .max(MAX_CLASSES)
      .default(['Q1', 'Q2', 'Q3', 'Q4'])
      .describe('Lowest first, for equal shares of the rows. A value on a boundary takes the higher class.'),
  }),
});

/** Interpolates at position share × (n + 1), counted from 1. */
function quantile(sorted: Float64Array, share: number): number {
  const position = Math.min(Math.max(share * (sorted.length + 1), 1), sorted.length) - 1;
  const below = sorted[Math.floor(position)]!;
  return below + (position % 1) * (sorted[Math.ceil(position)]! - below);
}

export function label(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, ({ classes }): OperatorSpec<TrainingSet, TrainingSet<string>> => ({
    implementations: {
      quantiles: () =>
        map((set) => {
          checkSize(set);
          const sorted = Float64Array.from(set.examples, ({ outcome }) => outcome).sort();
          const starts = classes.map((_, i) => (i === 0 ? -Infinity : quantile(sorted, i / classes.length)));
          const examples = set.examples.map(({ inputs, outcome }) => ({
            inputs,
            outcome: classes.findLast((_, i) => outcome >= starts[i]!)!,
          }));
          return { ...set, examples };
        }),
    },
  }));
}
