// The stored form of a model: JSON, with a version.
import { z } from 'freshet';
import { createHash } from 'node:crypto';
import { MAX_FEATURES, type TrainingSet } from './training-set.js';

export const MODEL_VERSION = 1;

/** Restricted to safe characters, since it is used in file names and topics. */
export const datasetName = z.string().regex(/^\w{1,64}$/, 'use 1 to 64 letters, digits and "_"');

const index = z.int().min(0);

const header = {
  version: z.literal(MODEL_VERSION, `only version ${MODEL_VERSION} can be read`),
  dataset: datasetName,
  features: z.array(z.string()).min(1).max(MAX_FEATURES),
  target: z.string(),
  rows: index,
  /** A placeholder that is used until a trained model arrives. It never replaces a trained model. */
  provisional: z.boolean().optional(),
};

const regression = z
  .object({
    ...header,
    kind: z.literal('regression'),
    intercept: z.number(),
    coefficients: z.array(z.number()),
    /** What a missing feature is taken to be. */
    means: z.array(z.number()),
  })
  .refine(
    ({ features, coefficients, means }) =>
      [coefficients, means].every((list) => list.length === features.length),
    'there must be one coefficient and one mean for each feature',
  );

const leaf = z.object({ label: z.string() });

/** Values up to `threshold` go to the node at `low`, others to `high`, and missing ones to `missing`. */
const branch = z.object({ feature: index, threshold: z.number(), low: index, high: index, missing: index });

const tree = z
  .object({ ...header, kind: z.literal('tree'), nodes: z.array(z.union([leaf, branch])).min(1) })
  .refine(
    // Children must come after their parents, so the tree has no cycles.
    ({ nodes, features }) =>
      nodes.every(
        (node, at) =>
          'label' in node ||
          (node.feature < features.length &&
            [node.low, node.high, node.missing].every((next) => next > at && next < nodes.length)),
      ),
    'each branch must test a known feature and lead to later nodes',
  );

const model = z.discriminatedUnion('kind', [regression, tree]);

export type RegressionModel = z.output<typeof regression>;
export type TreeModel = z.output<typeof tree>;
export type Model = RegressionModel | TreeModel;

export function checkModel(candidate: unknown): Model {
  const result = model.safeParse(candidate);
  if (result.success) return result.data;
  const { path, message } = result.error.issues[0]!;
  throw new Error(`the model is not usable: ${path.length ? `${path.join('.')}: ` : ''}${message}`);
}

export function headerOf({ dataset, features, target, examples }: TrainingSet<unknown>) {
  return { version: MODEL_VERSION, dataset, features, target, rows: examples.length } as const;
}

/** Names a checked model by its content. Checking also puts the fields in one order. */
export function nameOf(checked: Model): string {
  const digest = createHash('sha256').update(JSON.stringify(checked)).digest('hex');
  return `${checked.dataset}-${checked.kind}-${digest.slice(0, 16)}`;
}
