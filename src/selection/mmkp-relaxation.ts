// Solves the linear relaxation by column generation: a simplex with one row a resource,
// whose columns are whole choices. Any prices from 0 up give a valid bound, so rounding here can only cost time.

export interface PricedOption {
  cost: number;
  /** As shares of the limits. */
  use: number[];
}

export interface Relaxation {
  /** For each resource. */
  prices: number[];
  /** The optimum, as a blend of whole choices. `picks` holds a position in each task's options. */
  blend: { share: number; picks: number[] }[];
}

interface Column extends PricedOption {
  picks?: number[];
}

const EPSILON = 1e-9;
const MAX_PIVOTS = 400;

export function dot(a: readonly number[], b: readonly number[]): number {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += a[i]! * b[i]!;
  return sum;
}

/** The choice that costs least at these prices. Its last entry is for the row that makes the blend sum to 1. */
function cheapestChoice(tasks: PricedOption[][], prices: number[]): Column {
  const total = { cost: 0, use: [...prices.map(() => 0), 1], picks: [] as number[] };
  for (const options of tasks) {
    let best = options[0]!;
    let least = Infinity;
    for (const option of options) {
      const priced = option.cost + dot(prices, option.use);
      if (priced < least) [best, least] = [option, priced];
    }
    total.picks.push(options.indexOf(best));
    total.cost += best.cost;
    for (let r = 0; r < prices.length; r++) total.use[r]! += best.use[r]!;
  }
  return total;
}

/** Minimises cost + `excessCost` × t, where each resource's use is at most `allowed` + t. */
export function relax(tasks: PricedOption[][], allowed: number[], excessCost: number): Relaxation {
  const bounds = [...allowed, 1];
  const unitVector = (row: number) => bounds.map((_, i) => Number(i === row));
  const excess = { cost: excessCost, use: [...allowed.map(() => -1), 0] };
  const inverse = bounds.map((_, row) => unitVector(row));
  const basis: Column[] = bounds.map((_, row) => ({ cost: 0, use: unitVector(row) }));
  const slacks = basis.slice(0, -1);
  const inBasis = (column: number[]) => inverse.map((row) => dot(row, column));

  function pivot(column: Column, leaving: number): void {
    const direction = inBasis(column.use);
    const scaled = inverse[leaving]!.map((value) => value / direction[leaving]!);
    inverse.forEach((row, i) => {
      inverse[i] = i === leaving ? scaled : row.map((value, j) => value - direction[i]! * scaled[j]!);
    });
    basis[leaving] = column;
  }

  let prices = allowed.map(() => 0);
  pivot(cheapestChoice(tasks, prices), allowed.length);
  const room = inBasis(bounds);
  if (Math.min(...room) < 0) pivot(excess, room.indexOf(Math.min(...room)));

  for (let pivots = 0; pivots < MAX_PIVOTS; pivots++) {
    const duals = bounds.map((_, j) => inverse.reduce((sum, row, i) => sum + basis[i]!.cost * row[j]!, 0));
    if (!duals.every(Number.isFinite)) break;
    prices = allowed.map((_, r) => Math.max(0, -duals[r]!));
    const improves = ({ cost, use }: PricedOption) => cost - dot(duals, use) < -EPSILON * (1 + cost);
    const entering = [...slacks, excess, cheapestChoice(tasks, prices)].find(improves);
    if (!entering) break;

    const levels = inBasis(bounds);
    const steps = inBasis(entering.use).map((rate, i) => (rate > EPSILON ? levels[i]! / rate : Infinity));
    if (!steps.some(Number.isFinite)) break;
    pivot(entering, steps.indexOf(Math.min(...steps)));
  }
  const shares = inBasis(bounds);
  return {
    prices,
    blend: basis.flatMap(({ picks }, i) => (picks && shares[i]! > 0 ? [{ share: shares[i]!, picks }] : [])),
  };
}
