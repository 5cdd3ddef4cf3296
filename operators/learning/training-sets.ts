import { declarePart, emitEach, z, type OperatorSpec, type OptionsOf } from 'freshet';
import type { Row } from '../reading.js';
import { datasetName } from './model.js';
import { MAX_FEATURES, MAX_ROWS, numberIn, type Example, type TrainingSet } from './training-set.js';

const columns = z
  .object({ features: z.array(z.string()).min(1).max(MAX_FEATURES), target: z.string() })
  .refine(({ features, target }) => !features.includes(target), 'the target cannot also be a feature');

export const declaration = declarePart({
  name: 'trainingSets',
  summary:
    'Makes a training set for each dataset from a batch of rows, such as `tableRange` gives. It takes the ' +
    `last ${MAX_ROWS} rows that have a number for the target and for at least one feature.`,
  options: z.strictObject({
    datasets: z.record(datasetName, columns).describe('`{ features, target }` by the name of the dataset.'),
    minRows: z.int().min(1).max(MAX_ROWS).default(20).describe('A dataset with fewer rows gets no set.'),
  }),
});

function examplesIn(rows: readonly Row[], { features, target }: z.output<typeof columns>): Example<number>[] {
  const examples = [];
  for (let i = rows.length - 1; i >= 0 && examples.length < MAX_ROWS; i--) {
    const outcome = numberIn(rows[i]!, target);
    if (outcome === null) continue;
    const inputs = features.map((name) => numberIn(rows[i]!, name));
    if (inputs.some((value) => value !== null)) examples.push({ inputs, outcome });
  }
  return examples.reverse();
}

export function trainingSets(options: OptionsOf<typeof declaration>) {
  return declaration.operator(
    options,
    ({ datasets, minRows }): OperatorSpec<{ rows: readonly Row[] }, TrainingSet> => ({
      implementations: {
        select: (context) =>
          emitEach(({ rows }, emit) => {
            const sets = Object.entries(datasets)
              .map(([dataset, chosen]) => ({ dataset, ...chosen, examples: examplesIn(rows, chosen) }))
              .filter(({ examples }) => examples.length >= minRows);
            if (sets.length === 0) context.drop('too few rows');
            for (const set of sets) emit(set);
          }),
      },
    }),
  );
}
