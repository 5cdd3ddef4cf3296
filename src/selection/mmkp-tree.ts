const LEAF_SIZE = 8;

/** The score of `a + b`: its largest weighted entry. It stops early once that reaches `cutoff`. */
export function scoreOfSum(
  weights: Float64Array,
  a: Float64Array,
  aAt: number,
  b: Float64Array,
  bAt: number,
  cutoff: number,
): number {
  let score = -Infinity;
  // From the end, where the entries that decide most often are.
  for (let d = weights.length - 1; d >= 0 && score < cutoff; d--) {
    const entry = (a[aAt + d]! + b[bAt + d]!) * weights[d]!;
    if (entry > score) score = entry;
  }
  return score;
}

/** A k-d tree of vectors, which finds the one that gives the lowest score when added to another. */
export class PartnerTree {
  private readonly order: Int32Array;
  /** For each node, the least of each entry beneath it. Node n has the children 2n and 2n + 1. */
  private readonly corners: Float64Array;
  private cutoff = 0;
  private found = -1;

  constructor(
    private readonly vectors: Float64Array,
    private readonly weights: Float64Array,
    private readonly splitOn: readonly number[],
  ) {
    const count = vectors.length / weights.length;
    this.order = new Int32Array(count);
    for (let i = 0; i < count; i++) this.order[i] = i;
    const nodes = 2 * 2 ** Math.ceil(Math.log2(Math.max(1, count / LEAF_SIZE)));
    this.corners = new Float64Array(nodes * weights.length).fill(Infinity);
    this.build(1, 0, count, 0);
  }

  /** The index of the best partner of the vector at `at`, or -1 if none scores below `cutoff`. */
  bestPartner(others: Float64Array, at: number, cutoff: number): number {
    this.cutoff = cutoff;
    this.found = -1;
    this.visit(1, 0, this.order.length, others, at);
    return this.found;
  }

  private visit(node: number, from: number, to: number, others: Float64Array, at: number): void {
    const { weights, order } = this;
    if (scoreOfSum(weights, others, at, this.corners, node * weights.length, this.cutoff) >= this.cutoff)
      return;
    if (to - from > LEAF_SIZE) {
      const middle = (from + to) >> 1;
      this.visit(2 * node + 1, middle, to, others, at);
      this.visit(2 * node, from, middle, others, at);
      return;
    }
    for (let i = from; i < to; i++) {
      const score = scoreOfSum(weights, others, at, this.vectors, order[i]! * weights.length, this.cutoff);
      if (score >= this.cutoff) continue;
      this.cutoff = score;
      this.found = order[i]!;
    }
  }

  private build(node: number, from: number, to: number, depth: number): void {
    const size = this.weights.length;
    if (to - from <= LEAF_SIZE) {
      for (let i = from; i < to; i++) this.include(node, this.vectors, this.order[i]! * size);
      return;
    }
    const middle = (from + to) >> 1;
    this.partition(from, to - 1, middle, this.splitOn[depth % this.splitOn.length]!);
    this.build(2 * node, from, middle, depth + 1);
    this.build(2 * node + 1, middle, to, depth + 1);
    this.include(node, this.corners, 2 * node * size);
    this.include(node, this.corners, (2 * node + 1) * size);
  }

  private include(node: number, source: Float64Array, at: number): void {
    const size = this.weights.length;
    for (let d = 0; d < size; d++) {
      if (source[at + d]! < this.corners[node * size + d]!) this.corners[node * size + d] = source[at + d]!;
    }
  }

  /** Quickselect: afterwards nothing before `middle` has a larger `entry` than anything after it. */
  private partition(low: number, high: number, middle: number, entry: number): void {
    const { order, vectors } = this;
    const size = this.weights.length;
    while (low < high) {
      const pivot = vectors[order[middle]! * size + entry]!;
      let i = low;
      let j = high;
      while (i <= j) {
        while (vectors[order[i]! * size + entry]! < pivot) i++;
        while (vectors[order[j]! * size + entry]! > pivot) j--;
        if (i > j) break;
        const swapped = order[i]!;
        order[i++] = order[j]!;
        order[j--] = swapped;
      }
      if (j < middle) low = i;
      if (middle < i) high = j;
    }
  }
}
