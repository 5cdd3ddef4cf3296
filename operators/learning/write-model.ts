import { declarePart, z, type OperatorSpec } from 'freshet';
import { map } from 'rxjs';
import type { NamedBytes } from '../reading.js';
import { checkModel, nameOf, type Model } from './model.js';

export const declaration = declarePart({
  name: 'writeModel',
  summary:
    'Turns a model into a JSON file named `<dataset>-<kind>-<digest>.json`. Equal models get equal names.',
  options: z.strictObject({}),
});

function fileOf(given: Model): NamedBytes {
  const model = checkModel(given);
  return { name: `${nameOf(model)}.json`, bytes: new TextEncoder().encode(JSON.stringify(model)) };
}

export function writeModel() {
  return declaration.operator({}, (): OperatorSpec<Model, NamedBytes> => ({
    implementations: { json: () => map(fileOf) },
  }));
}
