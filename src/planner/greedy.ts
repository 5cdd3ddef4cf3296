// Greedy ways to complete a plan and to tidy one.
import { TOLERANCE } from './attempt.js';
import { UNPLACED, type Draft } from './draft.js';
import { configsOn, type Config, type Vertex } from './model.js';

/** Places an operator where `rank` is lowest, among the configurations that fit if any do. */
export function placeBest(draft: Draft, operator: Vertex, rank: (config: Config) => number): void {
  const all = operator.configs.map((config, choice) => ({ config, choice, rank: rank(config) }));
  const fitting = all.filter(({ config }) => draft.fits(config));
  const best = (fitting.length > 0 ? fitting : all).reduce((a, b) =>
    (b.rank - a.rank || b.config.cost - a.config.cost) < 0 ? b : a,
  );
  draft.set(operator, best.choice);
}

export function placePinned(draft: Draft): Draft {
  for (const operator of draft.model.operators) if (operator.configs.length === 1) draft.set(operator, 0);
  return draft;
}

/** Puts each unplaced operator where it would finish first. */
export function completeGreedily(draft: Draft): Draft {
  for (const operator of placePinned(draft).model.operators) {
    if (!draft.isPlaced(operator)) placeBest(draft, operator, (config) => draft.arrivalAs(operator, config));
    draft.arrive(operator);
  }
  return draft;
}

/** How many merges `consolidate` tries, which covers every pair among 45 devices. */
const MAX_MERGES = 2_000;

/** Moves all of a device's operators to another in use, wherever that fits and costs nothing. */
export function consolidate(draft: Draft, isOutOfTime: () => boolean): void {
  const { operators } = draft.model;
  const allowed = draft.cost() * (1 + TOLERANCE / 100);
  const inUse = [...new Set(operators.map((operator) => draft.deviceOf(operator)))];
  let merges = 0;
  for (const source of inUse.toReversed()) {
    const hosted = operators.filter((operator) => draft.deviceOf(operator) === source);
    const before = draft.choices.slice();
    for (const target of inUse) {
      if (target === source || draft.operatorsOn[target] === 0) continue;
      if (hosted.some(({ firstOn }) => firstOn[target] === -1)) continue;
      if (++merges > MAX_MERGES || isOutOfTime()) return;
      for (const operator of hosted) draft.set(operator, cheapestFitting(draft, operator, target));
      if (draft.isComplete && draft.cost() <= allowed && draft.overload() === 0) break;
      draft.setAll(before);
    }
  }
}

function cheapestFitting(draft: Draft, operator: Vertex, device: number): number {
  const { configs } = operator;
  const fitting = configsOn(operator, device).filter((c) => draft.fits(configs[c]!));
  return fitting.sort((a, b) => configs[a]!.cost - configs[b]!.cost)[0] ?? UNPLACED;
}
