import { declarePart, z } from 'freshet';
import type { TreeModel } from './model.js';
import { predictor } from './predictor.js';

export const declaration = declarePart({
  name: 'treeClassify',
  summary:
    'Gives each row a class. Merge the rows with `models.broadcast()`: a new tree replaces ' +
    "its dataset's last one between two rows. A missing feature follows the branch that most rows took.",
  options: z.strictObject({}),
});

function classify({ nodes }: TreeModel, inputs: (number | null)[]): string {
  let node = nodes[0]!;
  while (!('label' in node)) {
    const value = inputs[node.feature] ?? null;
    node = nodes[value === null ? node.missing : value <= node.threshold ? node.low : node.high]!;
  }
  return node.label;
}

export function treeClassify() {
  return declaration.operator({}, () => predictor('tree', classify));
}
