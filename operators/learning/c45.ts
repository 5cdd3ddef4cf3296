// C4.5 for numeric features: two-way splits chosen by gain ratio, then pruned by pessimistic error.
// Features are sorted once, and each split keeps that order, so a level of the tree takes linear time.
import type { TreeModel } from './model.js';
import { MAX_CLASSES, type TrainingSet } from './training-set.js';

export interface Growth {
  minLeaf: number;
  maxDepth: number;
}

/** Row numbers: all of a node's, and for each feature those that have a value, in its order. */
interface Sample {
  rows: number[];
  sorted: number[][];
}

interface Split {
  feature: number;
  threshold: number;
  /** How many of the feature's sorted rows go to the low side. */
  cut: number;
  gain: number;
  ratio: number;
}

interface Subtree {
  label: string;
  /** The errors expected on as many unseen rows. */
  errors: number;
  fork?: { feature: number; threshold: number; missingGoLow: boolean; low: Subtree; high: Subtree };
}

const CONFIDENCE = 0.25;
/** The normal deviate that is exceeded with that chance. */
const DEVIATE = 0.6745;

/** The upper confidence limit of a leaf's errors: exact when it has none, and otherwise Wilson's. */
function pessimisticErrors(rows: number, errors: number): number {
  if (errors === 0) return rows * (1 - CONFIDENCE ** (1 / rows));
  const rate = (errors + 0.5) / rows;
  const spread = DEVIATE * Math.sqrt((rate * (1 - rate)) / rows + (DEVIATE / (2 * rows)) ** 2);
  return (rows * (rate + DEVIATE ** 2 / (2 * rows) + spread)) / (1 + DEVIATE ** 2 / rows);
}

class Grower {
  private readonly labels: string[];
  private readonly classOf: number[];
  private readonly columns: Float64Array[];
  /** f(n) = n·log₂n. For n rows, n × entropy = f(n) − Σ f(count of each class). */
  private readonly nLogN: Float64Array;
  private readonly goesLow: Uint8Array;

  constructor(
    { examples, features }: TrainingSet<string>,
    private readonly growth: Growth,
  ) {
    this.labels = [...new Set(examples.map(({ outcome }) => outcome))];
    if (this.labels.length > MAX_CLASSES) throw new Error(`the training set has over ${MAX_CLASSES} classes`);
    this.classOf = examples.map(({ outcome }) => this.labels.indexOf(outcome));
    this.columns = features.map((_, i) => new Float64Array(examples.map(({ inputs }) => inputs[i] ?? NaN)));
    this.nLogN = Float64Array.from({ length: examples.length + 1 }, (_, n) => n && n * Math.log2(n));
    this.goesLow = new Uint8Array(examples.length);
  }

  tree(): Subtree {
    const rows = [...this.classOf.keys()];
    const sorted = this.columns.map((column) =>
      rows.filter((row) => Number.isFinite(column[row])).sort((a, b) => column[a]! - column[b]!),
    );
    return this.grow({ rows, sorted }, 0);
  }

  private grow(sample: Sample, depth: number): Subtree {
    const { length } = sample.rows;
    const counts = this.countClasses(sample.rows);
    const most = Math.max(...counts);
    const leaf = {
      label: this.labels[counts.indexOf(most)]!,
      errors: pessimisticErrors(length, length - most),
    };
    const split = most < length && depth < this.growth.maxDepth && this.chooseSplit(sample);
    if (!split) return leaf;

    const { feature, threshold, cut } = split;
    const missingGoLow = 2 * cut >= sample.sorted[feature]!.length;
    const [lowRows, highRows] = this.divide(sample, split, missingGoLow);
    const low = this.grow(lowRows, depth + 1);
    const high = this.grow(highRows, depth + 1);
    const errors = low.errors + high.errors;
    return errors < leaf.errors
      ? { ...leaf, errors, fork: { feature, threshold, missingGoLow, low, high } }
      : leaf;
  }

  private countClasses(rows: number[]): number[] {
    const counts = this.labels.map(() => 0);
    for (const row of rows) counts[this.classOf[row]!]!++;
    return counts;
  }

  /** The ratio alone favours lopsided splits, so only those with at least the mean gain compete. */
  private chooseSplit({ rows, sorted }: Sample): Split | undefined {
    const splits = sorted.flatMap((known, feature) => this.bestSplitOn(feature, known, rows.length) ?? []);
    const meanGain = splits.reduce((sum, { gain }) => sum + gain, 0) / splits.length;
    return splits.filter(({ gain }) => gain >= meanGain - 1e-9).sort((a, b) => b.ratio - a.ratio)[0];
  }

  private bestSplitOn(feature: number, known: number[], total: number): Split | undefined {
    const { nLogN } = this;
    const { minLeaf } = this.growth;
    const column = this.columns[feature]!;
    const n = known.length;
    const low = this.countClasses([]);
    const high = this.countClasses(known);
    let purity = high.reduce((sum, count) => sum + nLogN[count]!, 0);
    const bitsBefore = nLogN[n]! - purity;

    let [bestCut, bitsAfter, candidates] = [0, Infinity, 0];
    for (let cut = 1; cut <= n - minLeaf; cut++) {
      const moved = this.classOf[known[cut - 1]!]!;
      const inLow = low[moved]!++;
      const inHigh = high[moved]!--;
      purity += nLogN[inLow + 1]! - nLogN[inLow]! + nLogN[inHigh - 1]! - nLogN[inHigh]!;
      if (cut < minLeaf || column[known[cut - 1]!] === column[known[cut]!]) continue;
      candidates++;
      const bits = nLogN[cut]! + nLogN[n - cut]! - purity;
      if (bits < bitsAfter) [bestCut, bitsAfter] = [cut, bits];
    }
    if (candidates === 0) return undefined;

    // Naming one threshold among many costs bits too, or noise with many values would always win.
    const gain = (bitsBefore - bitsAfter - Math.log2(candidates)) / total;
    if (gain <= 1e-9) return undefined;
    const splitBits = (nLogN[total]! - nLogN[bestCut]! - nLogN[n - bestCut]! - nLogN[total - n]!) / total;
    const [below, above] = [column[known[bestCut - 1]!]!, column[known[bestCut]!]!];
    const middle = below / 2 + above / 2;
    return {
      feature,
      threshold: middle < above ? middle : below,
      cut: bestCut,
      gain,
      ratio: gain / splitBits,
    };
  }

  private divide({ rows, sorted }: Sample, { feature, cut }: Split, missingGoLow: boolean): [Sample, Sample] {
    const { goesLow } = this;
    for (const row of rows) goesLow[row] = Number(missingGoLow);
    sorted[feature]!.forEach((row, place) => (goesLow[row] = Number(place < cut)));
    const side = (wanted: number): Sample => {
      const keep = (list: number[]) => list.filter((row) => goesLow[row] === wanted);
      return { rows: keep(rows), sorted: sorted.map(keep) };
    };
    return [side(1), side(0)];
  }
}

/** Appends a subtree to `nodes`, parents first, and returns the place of its root. */
function flatten({ label, fork }: Subtree, nodes: TreeModel['nodes']): number {
  const at = nodes.push({ label }) - 1;
  if (!fork) return at;
  const low = flatten(fork.low, nodes);
  const high = flatten(fork.high, nodes);
  nodes[at] = {
    feature: fork.feature,
    threshold: fork.threshold,
    low,
    high,
    missing: fork.missingGoLow ? low : high,
  };
  return at;
}

export function growTree(set: TrainingSet<string>, growth: Growth): TreeModel['nodes'] {
  const nodes: TreeModel['nodes'] = [];
  flatten(new Grower(set, growth).tree(), nodes);
  return nodes;
}
