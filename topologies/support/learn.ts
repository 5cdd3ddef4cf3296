import type { Stream } from 'freshet';
import { label, regressionTrain, trainingSets, treeTrain, type Model, type Row } from 'freshet/operators';
import { DATASETS } from './datasets.js';

/** Trains a regression and a tree for each dataset in each batch of rows. */
export function learn(batches: Stream<{ rows: Row[] }>): Stream<Model> {
  const sets = batches.pipe('training-sets', trainingSets({ datasets: DATASETS }));
  const regressions = sets.pipe('train-regression', regressionTrain());
  const trees = sets.pipe('label', label()).pipe('train-tree', treeTrain());
  return regressions.merge(trees);
}
