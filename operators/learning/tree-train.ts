import { declarePart, z, type OperatorSpec, type OptionsOf } from 'freshet';
import { map } from 'rxjs';
import { growTree } from './c45.js';
import { headerOf, type TreeModel } from './model.js';
import { checkSize, type TrainingSet } from './training-set.js';

export const declaration = declarePart({
  name: 'treeTrain',
  summary: 'Learns a pruned C4.5 decision tree from each labelled training set.',
  options: z.strictObject({
    minLeaf: z.int().min(1).default(2).describe('The fewest rows in a leaf.'),
    maxDepth: z.int().min(1).max(64).default(24).describe('The most tests on the way to a leaf.'),
  }),
});

export function treeTrain(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, (growth): OperatorSpec<TrainingSet<string>, TreeModel> => ({
    implementations: {
      c45: () =>
        map((set) => {
          checkSize(set);
          return { ...headerOf(set), kind: 'tree', nodes: growTree(set, growth) };
        }),
    },
  }));
}
