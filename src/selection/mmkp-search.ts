// Picks one vector for each task so that their sum has the lowest score, which is its largest weighted entry.
//
// A score never falls as an entry grows. So a partial sum, plus the least that the other tasks can add to each
// entry, scores no more than any whole that it is part of: that is its bound. Each round splits the tasks in
// two, lists each half's partial sums with the lowest bounds, and joins the lists. Rounds widen until nothing
// that was dropped could have beaten the best whole, which proves it optimal.
import { addTo, Half, type Candidate, type Group } from './mmkp-half.js';
import { PartnerTree, scoreOfSum } from './mmkp-tree.js';

export interface Goal {
  /** For each task. The last entry of a vector gives the strongest bound. */
  candidates: Candidate[][];
  /** For each task, a blend of its vectors. Their sum is ideal, so good choices add up to nearly the same. */
  guides: Float64Array[];
  /** Entries 1 to `resources` are whole numbers. With entry 0 they determine the others. */
  resources: number;
  /** Added to every sum. */
  offset: Float64Array;
  weights: Float64Array;
  /** Only a score below this is of use. */
  ceiling: number;
  /** What a score must be below to be better than this one. */
  cutoffAfter: (score: number) => number;
}

export interface Outcome {
  /** For each task, the index of its option. */
  picks: number[] | undefined;
  /** Nothing better exists. */
  proven: boolean;
}

const FIRST_WIDTH = 16;
const WIDENING = 4;
/** Caps the numbers held in a round, and so its memory. */
const MAX_CELLS = 2 ** 24;

function leastOf(candidates: Candidate[]): Float64Array {
  const least = candidates[0]!.vector.slice();
  for (const { vector } of candidates) {
    for (let d = 0; d < least.length; d++) least[d] = Math.min(least[d]!, vector[d]!);
  }
  return least;
}

class Search {
  picks: number[] | undefined;
  private cutoff: number;

  constructor(
    private readonly goal: Goal,
    known: number[] | undefined,
  ) {
    this.cutoff = goal.ceiling;
    if (known) this.accept(known);
  }

  /** Says whether the best so far is now proven optimal. */
  round(width: number, expired: () => boolean): boolean {
    const { weights, resources } = this.goal;
    const groups = this.promisingGroups();
    if (!groups) return true;
    const least = this.sumOf(groups.map((group) => group.least));
    const left = new Half(weights, resources, least);
    const right = new Half(weights, resources, least.slice());
    for (const [index, group] of groups.entries()) {
      if (expired()) return false;
      // The shorter list grows. Two of one length take turns.
      const half = left.count < right.count + (index % 2) ? left : right;
      half.extend(group, this.cutoff, width);
    }
    return (
      this.join(left, right, expired) && Math.min(left.lowestDropped, right.lowestDropped) >= this.cutoff
    );
  }

  private sumOf(vectors: Float64Array[]): Float64Array {
    const sum = this.goal.offset.slice();
    for (const vector of vectors) addTo(sum, vector);
    return sum;
  }

  private vectorOf(task: number, picks: number[]): Float64Array {
    return this.goal.candidates[task]!.find(({ option }) => option === picks[task])!.vector;
  }

  private accept(picks: number[]): void {
    const sum = this.sumOf(picks.map((_, task) => this.vectorOf(task, picks)));
    this.picks = picks;
    this.cutoff = this.goal.cutoffAfter(Math.max(...sum.map((entry, d) => entry * this.goal.weights[d]!)));
  }

  /** The candidates that can be part of a better whole. Clear-cut tasks go first, which keeps lists short for longest. */
  private promisingGroups(): Group[] | undefined {
    const { candidates: all, weights } = this.goal;
    const leasts = all.map(leastOf);
    const total = this.sumOf(leasts);
    const groups: (Group & { regret: number })[] = [];
    for (const [task, given] of all.entries()) {
      const others = total.map((entry, d) => entry - leasts[task]![d]!);
      const candidates = given.filter(
        ({ vector }) => scoreOfSum(weights, others, 0, vector, 0, this.cutoff) < this.cutoff,
      );
      if (candidates.length === 0) return undefined;
      const [best, second] = candidates.sort((a, b) => a.vector.at(-1)! - b.vector.at(-1)!) as [
        Candidate,
        Candidate?,
      ];
      const regret = second ? second.vector.at(-1)! - best.vector.at(-1)! : Number.MAX_VALUE;
      const guide = this.goal.guides[task]!;
      groups.push({ task, candidates, least: leastOf(candidates), guide, regret });
    }
    return groups.sort((a, b) => b.regret - a.regret);
  }

  /** Says whether it tried every pair. */
  private join(left: Half, right: Half, expired: () => boolean): boolean {
    const { weights, offset, resources } = this.goal;
    const size = weights.length;
    const splitOn = [size - 1, ...Array.from({ length: resources }, (_, r) => r + 1)];
    const tree = new PartnerTree(right.sums, weights, splitOn);
    const sum = new Float64Array(size);
    for (let index = 0; index < left.count; index++) {
      if (index % 256 === 0 && expired()) return false;
      for (let d = 0; d < size; d++) sum[d] = left.sums[index * size + d]! + offset[d]!;
      const partner = tree.bestPartner(sum, 0, this.cutoff);
      if (partner < 0) continue;
      const picks = this.goal.candidates.map(() => 0);
      left.trace(index, picks);
      right.trace(partner, picks);
      this.accept(picks);
    }
    return true;
  }
}

/** The first, narrow round always runs, so that there is an answer to give when time is up. */
export function search(
  goal: Goal,
  expired: () => boolean,
  { known, maxWidth = Infinity }: { known?: number[]; maxWidth?: number } = {},
): Outcome {
  const state = new Search(goal, known);
  const mostOptions = Math.max(...goal.candidates.map(({ length }) => length));
  const widest = Math.min(
    maxWidth,
    MAX_CELLS / Math.max(goal.candidates.length, mostOptions * goal.weights.length),
  );
  let proven = state.round(FIRST_WIDTH, () => false);
  for (let width = FIRST_WIDTH * WIDENING; !proven && width <= widest && !expired(); width *= WIDENING) {
    proven = state.round(width, expired);
  }
  return { picks: state.picks, proven };
}
