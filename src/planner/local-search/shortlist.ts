import { least } from '../heuristics/heuristic.js';

/** The `width` children with the lowest estimates, in a binary heap that has the worst at index 0. */
export class Shortlist {
  readonly estimates: Float64Array;
  readonly parents: Int32Array;
  readonly choices: Int32Array;
  count = 0;
  /** A child may be added only if its estimate is lower. */
  threshold = Infinity;

  constructor(private readonly width: number) {
    this.estimates = new Float64Array(width);
    this.parents = new Int32Array(width);
    this.choices = new Int32Array(width);
  }

  clear(): void {
    this.count = 0;
    this.threshold = Infinity;
  }

  add(estimate: number, parent: number, choice: number): void {
    const at = this.count < this.width ? this.siftUp(this.count++, estimate) : this.siftDown(estimate);
    this.estimates[at] = estimate;
    this.parents[at] = parent;
    this.choices[at] = choice;
    if (this.count === this.width) this.threshold = this.estimates[0]!;
  }

  keepBest(): void {
    this.copy(this.estimates.indexOf(least(this.estimates.subarray(0, this.count))), 0);
    this.count = 1;
  }

  dropWorst(): void {
    const last = --this.count;
    this.copy(last, this.siftDown(this.estimates[last]!));
  }

  /** Moves a gap at `at` towards the root, and returns where it suits `estimate`. */
  private siftUp(at: number, estimate: number): number {
    for (; at > 0 && this.estimates[(at - 1) >> 1]! < estimate; at = (at - 1) >> 1)
      this.copy((at - 1) >> 1, at);
    return at;
  }

  /** Moves a gap at the root towards the leaves, and returns where it suits `estimate`. */
  private siftDown(estimate: number): number {
    const { estimates, count } = this;
    let at = 0;
    for (let child = 1; child < count; child = 2 * at + 1) {
      if (child + 1 < count && estimates[child + 1]! > estimates[child]!) child++;
      if (estimates[child]! <= estimate) break;
      this.copy(child, at);
      at = child;
    }
    return at;
  }

  private copy(from: number, to: number): void {
    this.estimates[to] = this.estimates[from]!;
    this.parents[to] = this.parents[from]!;
    this.choices[to] = this.choices[from]!;
  }
}
