import type { Row } from '../reading.js';

/** Training is synchronous. These limits keep it from holding up the other steps on its node. */
export const MAX_ROWS = 5_000;
export const MAX_FEATURES = 32;
export const MAX_CLASSES = 32;

export interface Example<Outcome> {
  /** In the order of the set's `features`. */
  inputs: (number | null)[];
  outcome: Outcome;
}

/** What a model is trained on. Outcomes are numbers for a regression, and class names for a tree. */
export interface TrainingSet<Outcome = number> {
  dataset: string;
  features: string[];
  target: string;
  examples: Example<Outcome>[];
}

export function numberIn({ values }: Row, name: string): number | null {
  const value = values[name];
  return typeof value === 'number' && Number.isFinite(value) ? value : null;
}

export function checkSize({ features, examples }: TrainingSet<unknown>): void {
  if (examples.length === 0) throw new Error('the training set is empty');
  if (examples.length > MAX_ROWS) throw new Error(`the training set has over ${MAX_ROWS} rows`);
  if (features.length > MAX_FEATURES) throw new Error(`the training set has over ${MAX_FEATURES} features`);
}
