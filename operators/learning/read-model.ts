import { declarePart, z, type OperatorSpec } from 'freshet';
import { map } from 'rxjs';
import type { NamedBytes } from '../reading.js';
import { checkModel, type Model } from './model.js';

const MAX_MIB = 2;

export const declaration = declarePart({
  name: 'readModel',
  summary: `Reads a file that \`writeModel\` made. One that is corrupt, of another version or over ${MAX_MIB} MiB is rejected.`,
  options: z.strictObject({}),
});

function jsonIn({ name, bytes }: NamedBytes): unknown {
  if (bytes.length > MAX_MIB * 2 ** 20) throw new Error(`the model "${name}" is over ${MAX_MIB} MiB`);
  try {
    return JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
  } catch (cause) {
    throw new Error(`the model "${name}" is not JSON`, { cause });
  }
}

export function readModel() {
  return declaration.operator({}, (): OperatorSpec<NamedBytes, Model> => ({
    implementations: { json: () => map((file) => checkModel(jsonIn(file))) },
  }));
}
