import { declarePart, z, type OperatorSpec } from 'freshet';
import type * as Algebra from 'ml-matrix';
import { map } from 'rxjs';
import { meanOf, withoutOverflow } from '../statistics/numbers.js';
import { headerOf, type RegressionModel } from './model.js';
import { checkSize, type Example, type TrainingSet } from './training-set.js';

export const declaration = declarePart({
  name: 'regressionTrain',
  summary:
    'Fits a linear model with an intercept to each training set, by least squares. A constant feature gets ' +
    'no weight, and collinear ones share theirs.',
  options: z.strictObject({}),
});

/** Directions in which the features vary less than this, relative to the widest, are rounding noise. */
const NOISE = 1e-12;

const ROWS_PER_COEFFICIENT = 5;

/** Filling gaps with the mean biases the fit, so rows with gaps are used only when the others are too few. */
function usable({ examples, features }: TrainingSet): Example<number>[] {
  const complete = examples.filter(({ inputs }) => !inputs.includes(null));
  return complete.length >= ROWS_PER_COEFFICIENT * (features.length + 1) ? complete : examples;
}

/** Centres a column and scales it to [-1, 1], so that units do not decide what counts as noise. */
function standardise(column: (number | null)[]) {
  const known = column.filter((value) => value !== null);
  // The mean of equal numbers can be off by a rounding error, which scaling would blow up.
  const mean = known.every((value) => value === known[0]) ? (known[0] ?? 0) : meanOf(known);
  const scale =
    withoutOverflow(known.reduce((most, value) => Math.max(most, Math.abs(value - mean)), 0)) || 1;
  return { mean, scale, values: column.map((value) => ((value ?? mean) - mean) / scale) };
}

function fit(set: TrainingSet, { Matrix, EigenvalueDecomposition }: typeof Algebra): RegressionModel {
  checkSize(set);
  const examples = usable(set);
  const columns = set.features.map((_, i) => standardise(examples.map(({ inputs }) => inputs[i] ?? null)));
  const target = standardise(examples.map(({ outcome }) => withoutOverflow(outcome)));

  // The shortest solution of the normal equations, which exists whatever their rank.
  const x = new Matrix(columns.map(({ values }) => values));
  const { realEigenvalues, eigenvectorMatrix } = new EigenvalueDecomposition(x.mmul(x.transpose()), {
    assumeSymmetric: true,
  });
  const floor = NOISE * Math.max(...realEigenvalues);
  const inverses = Matrix.diag(realEigenvalues.map((value) => (value > floor ? 1 / value : 0)));
  const moments = eigenvectorMatrix.transpose().mmul(x.mmul(Matrix.columnVector(target.values)));
  const weights = eigenvectorMatrix.mmul(inverses).mmul(moments).getColumn(0);

  const coefficients = columns.map(({ scale }, i) => (weights[i]! * target.scale) / scale);
  const means = columns.map(({ mean }) => mean);
  const intercept = withoutOverflow(coefficients.reduce((rest, b, i) => rest - b * means[i]!, target.mean));
  return { ...headerOf({ ...set, examples }), kind: 'regression', intercept, coefficients, means };
}

export function regressionTrain() {
  return declaration.operator({}, (): OperatorSpec<TrainingSet, RegressionModel> => {
    let algebra: typeof Algebra;
    return {
      implementations: {
        'least-squares': {
          load: async () => (algebra = await import('ml-matrix')),
          build: () => map((set) => fit(set, algebra)),
        },
      },
    };
  });
}
