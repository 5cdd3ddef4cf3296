// Builds and improves complete plans without proving them optimal. DAG* uses these plans as its incumbents.
import type { Random } from '../platform/random.js';
import { TOLERANCE, type Attempt } from './attempt.js';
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

/** Simulated annealing from the best plan so far. Less overload always wins over less cost. */
export function anneal(attempt: Attempt, steps: number, random: Random): void {
  const draft = attempt.newDraft();
  if (attempt.best) draft.setAll(attempt.best);
  else attempt.offer(completeGreedily(draft));
  const movable = draft.model.operators.filter(({ configs }) => configs.length > 1);
  if (movable.length === 0) return;

  let cost = draft.cost();
  let overload = draft.overload();
  const before = draft.choices.slice();
  for (let step = 0; step < steps && !attempt.isOutOfTime(); step++) {
    // In proportion to an operator's share of the cost, and falling to a hundredth of where it began.
    const temperature = ((0.5 * cost) / movable.length) * 0.01 ** (step / steps);
    moveAtRandom(draft, movable, random);
    const newOverload = draft.overload();
    const newCost = newOverload > overload ? Infinity : draft.cost();
    if (newOverload < overload || newCost <= cost - temperature * Math.log(1 - random())) {
      [cost, overload] = [newCost, newOverload];
      before.set(draft.choices);
      attempt.offer(draft, cost);
    } else {
      draft.setAll(before);
    }
  }
}

/** Moves one operator anywhere or next to a neighbour, or has two trade devices. */
function moveAtRandom(draft: Draft, movable: Vertex[], random: Random): void {
  const pick = <T>(items: T[]): T | undefined => items[Math.floor(random() * items.length)];
  const moveTo = (operator: Vertex, device: number): void =>
    draft.set(operator, pick(configsOn(operator, device)) ?? draft.choices[operator.index]!);

  const operator = pick(movable)!;
  const home = draft.deviceOf(operator);
  const arc = random() < 0.3 ? pick(random() < 0.5 ? operator.inputs : operator.outputs) : undefined;
  if (arc) moveTo(operator, draft.deviceOf(arc.from === operator ? arc.to : arc.from));
  else draft.set(operator, Math.floor(random() * operator.configs.length));

  const device = draft.deviceOf(operator);
  if (draft.operatorsOn[device] === 1 || random() < 0.5) return;
  const displaced = pick(movable.filter((other) => other !== operator && draft.deviceOf(other) === device));
  if (displaced) moveTo(displaced, home);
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
