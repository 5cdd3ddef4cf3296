import { scoreOfSum } from './mmkp-tree.js';

/** An option as a vector: its latency, its use of each resource, and last a priced total that serves as a bound. */
export interface Candidate {
  option: number;
  vector: Float64Array;
}

/** A task's candidates. */
export interface Group {
  task: number;
  candidates: Candidate[];
  /** The least of each entry among them. */
  least: Float64Array;
  /** Its share of the relaxation's optimum. Among equal bounds, sums near the guides' are kept. */
  guide: Float64Array;
}

/** Small enough to decide only between bounds that are equal but for rounding. */
const TIE_BREAK = 1e-9;

export function addTo(sum: Float64Array, vector: Float64Array, factor = 1): void {
  for (let d = 0; d < sum.length; d++) sum[d]! += factor * vector[d]!;
}

/** The partial choices for one half of the tasks that could still be part of a better whole. */
export class Half {
  /** One vector for each partial choice, end to end. */
  sums: Float64Array;
  count = 1;
  /** The lowest bound among partial choices that were dropped only for want of room. */
  lowestDropped = Infinity;
  /** For each group added, how each partial choice arose: its parent × the group's size + its candidate. */
  private readonly history: { group: Group; origins: Int32Array }[] = [];
  private readonly guide: Float64Array;

  constructor(
    private readonly weights: Float64Array,
    private readonly resources: number,
    /** The least that everything outside this half adds. */
    private readonly rest: Float64Array,
  ) {
    this.sums = new Float64Array(weights.length);
    this.guide = new Float64Array(weights.length);
  }

  extend(group: Group, cutoff: number, width: number): void {
    addTo(this.rest, group.least, -1);
    addTo(this.guide, group.guide);
    const room = this.count * group.candidates.length;
    const origins = new Int32Array(room);
    const bounds = new Float64Array(room);
    const sums = new Float64Array(room * this.weights.length);
    this.count = this.branch(group, cutoff, sums, origins, bounds);
    this.sums = sums;
    if (this.count > width) this.narrow(width, origins, bounds);
    this.sums = sums.subarray(0, this.count * this.weights.length);
    this.history.push({ group, origins: origins.slice(0, this.count) });
  }

  /** Writes the options of one partial choice into `picks`, by task. */
  trace(index: number, picks: number[]): void {
    for (const { group, origins } of this.history.toReversed()) {
      const { task, candidates } = group;
      picks[task] = candidates[origins[index]! % candidates.length]!.option;
      index = Math.floor(origins[index]! / candidates.length);
    }
  }

  /** Adds each candidate to each partial choice. Of results with the same use, it keeps the fastest. */
  private branch(
    { candidates }: Group,
    cutoff: number,
    sums: Float64Array,
    origins: Int32Array,
    bounds: Float64Array,
  ) {
    const { weights, rest, sums: parents } = this;
    const size = weights.length;
    const table = new Int32Array(2 << (32 - Math.clz32(origins.length))).fill(-1);
    const withRest = new Float64Array(size);
    let count = 0;
    for (let c = 0; c < candidates.length; c++) {
      const { vector } = candidates[c]!;
      for (let d = 0; d < size; d++) withRest[d] = rest[d]! + vector[d]!;
      for (let parent = 0; parent < this.count; parent++) {
        const bound = scoreOfSum(weights, parents, parent * size, withRest, 0, cutoff);
        if (bound >= cutoff) continue;
        for (let d = 0; d < size; d++) sums[count * size + d] = parents[parent * size + d]! + vector[d]!;
        const slot = this.firstWithSameUse(table, sums, count);
        if (slot === count) count++;
        else if (sums[count * size]! >= sums[slot * size]!) continue;
        else for (let d = 0; d < size; d++) sums[slot * size + d] = sums[count * size + d]!;
        origins[slot] = parent * candidates.length + c;
        bounds[slot] = bound;
      }
    }
    return count;
  }

  /** Looks vector `index` up in an open-addressed hash table, and enters it if it is the first. */
  private firstWithSameUse(table: Int32Array, sums: Float64Array, index: number): number {
    const size = this.weights.length;
    let hash = 0;
    for (let d = 1; d <= this.resources; d++) {
      hash = Math.imul(hash ^ sums[index * size + d]!, 0x9e3779b1);
      hash ^= hash >>> 15;
    }
    for (; ; hash++) {
      const other = table[hash & (table.length - 1)]!;
      if (other < 0) return (table[hash & (table.length - 1)] = index);
      let d = this.resources;
      while (d > 0 && sums[other * size + d] === sums[index * size + d]) d--;
      if (d === 0) return other;
    }
  }

  /** Keeps the `width` partial choices with the lowest bounds. */
  private narrow(width: number, origins: Int32Array, bounds: Float64Array): void {
    const { sums, count, guide } = this;
    const size = this.weights.length;
    const ranks = new Float64Array(count);
    for (let i = 0; i < count; i++) {
      let distance = 0;
      for (let d = 1; d <= this.resources; d++)
        distance += Math.abs(sums[i * size + d]! - guide[d]!) / (1 + guide[d]!);
      ranks[i] = bounds[i]! + Math.abs(bounds[i]!) * distance * TIE_BREAK;
    }
    const worstKept = ranks.toSorted()[width - 1]!;
    let kept = 0;
    for (let i = 0; i < count; i++) {
      if (ranks[i]! > worstKept || kept === width) {
        this.lowestDropped = Math.min(this.lowestDropped, bounds[i]!);
        continue;
      }
      for (let d = 0; d < size; d++) sums[kept * size + d] = sums[i * size + d]!;
      origins[kept++] = origins[i]!;
    }
    this.count = kept;
  }
}
