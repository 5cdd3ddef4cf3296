import { declarePart, z } from 'freshet';
import { withoutOverflow } from '../statistics/numbers.js';
import type { RegressionModel } from './model.js';
import { predictor } from './predictor.js';

export const declaration = declarePart({
  name: 'regressionPredict',
  summary:
    'Predicts a number for each row. Merge the rows with `models.broadcast()`: a new regression replaces ' +
    "its dataset's last one between two rows. A missing feature counts as its mean in training.",
  options: z.strictObject({}),
});

function predict({ intercept, coefficients, means }: RegressionModel, inputs: (number | null)[]): number {
  return withoutOverflow(coefficients.reduce((sum, b, i) => sum + b * (inputs[i] ?? means[i]!), intercept));
}

export function regressionPredict() {
  return declaration.operator({}, () => predictor('regression', predict));
}
