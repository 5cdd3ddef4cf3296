// What the predictors share: taking in broadcast models, and picking the one that suits a row.
import { emitEach, type OperatorContext, type OperatorSpec } from 'freshet';
import type { Row } from '../reading.js';
import { checkModel, nameOf, type Model } from './model.js';
import { numberIn, type Example } from './training-set.js';

const MAX_DATASETS = 256;

export interface Prediction<Value = number> {
  sensor: string;
  /** The model's target. */
  name: string;
  time: number;
  value: Value;
  /** The row's own value of the target, if it has one. */
  actual: number | null;
  /** The name of the model's file, without `.json`. */
  model: string;
}

/** One for each dataset, newest first. */
type Installed<M> = { name: string; model: M }[];

function withModel<M extends Model>(installed: Installed<M>, model: M): Installed<M> {
  const current = installed.find((other) => other.model.dataset === model.dataset);
  if (model.provisional && current && !current.model.provisional) return installed;
  const others = installed.filter((other) => other !== current);
  if (others.length >= MAX_DATASETS)
    throw new Error(`a predictor holds the models of ${MAX_DATASETS} datasets at most`);
  return [{ name: nameOf(model), model }, ...others];
}

/** The model that finds the most of its features in the row. */
function bestFor<M extends Model>(row: Row, installed: Installed<M>): Installed<M>[number] | undefined {
  let best;
  let most = 0;
  for (const candidate of installed) {
    const found = candidate.model.features.filter((name) => Object.hasOwn(row.values, name)).length;
    if (found > most) [best, most] = [candidate, found];
  }
  return best;
}

export function predictor<M extends Model, Value>(
  kind: M['kind'],
  evaluate: (model: M, inputs: Example<unknown>['inputs']) => Value,
): OperatorSpec<Row | Model, Prediction<Value>, Installed<M>> {
  const build = (context: OperatorContext<Installed<M>>) =>
    emitEach<Row | Model, Prediction<Value>>((input, emit) => {
      const installed = context.state.common() ?? [];
      if (!('values' in input)) {
        const model = checkModel(input);
        if (model.kind === kind) context.state.set(withModel(installed, model as M));
        return;
      }
      const chosen = bestFor(input, installed);
      if (!chosen) return context.drop('no model');
      const { features, target } = chosen.model;
      const inputs = features.map((name) => numberIn(input, name));
      emit({
        sensor: input.sensor,
        name: target,
        time: input.time,
        value: evaluate(chosen.model, inputs),
        actual: numberIn(input, target),
        model: chosen.name,
      });
    });
  return { state: {}, implementations: { [kind]: build } };
}
