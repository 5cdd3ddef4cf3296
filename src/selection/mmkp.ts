// Solves the multiple-choice multi-dimensional knapsack problem exactly. mmkp-search.ts says how.
import { gridOf, isWithinLimits, leastLatency, leastOverload, loadOf, type Grid } from './mmkp-goals.js';
import { search } from './mmkp-search.js';
import { checkProblem, type Problem } from './problem.js';

export interface Selection {
  /** If not, `choice` has the least largest ratio of use to limit. Ties lean to low latency. */
  feasible: boolean;
  /** False if time or memory ran out, so that this is only the best found, and something may yet fit. */
  optimal: boolean;
  /** The option's id, by task id. */
  choice: Map<string, string>;
  latency: number;
  /** In total, by resource. */
  use: Map<string, number>;
}

export interface SolveOptions {
  /** Default: none. */
  timeLimitMs?: number;
  /** A monotonic clock, in ms. */
  now?: () => number;
}

/** Finding the fastest of equally overloaded choices is worth only a short search. */
const TIE_WIDTH = 256;

function bestPicks(grid: Grid, expired: () => boolean): { picks: number[]; optimal: boolean } {
  const fastest = grid.tasks.map(
    (options) => options.reduce((a, b) => (b.latency < a.latency ? b : a)).index,
  );
  if (isWithinLimits(loadOf(grid, fastest))) return { picks: fastest, optimal: true };

  const fitting = search(leastLatency(grid, 1), expired);
  if (fitting.picks) return { picks: fitting.picks, optimal: fitting.proven };

  const lightest = search(leastOverload(grid), expired, { known: fastest });
  const load = Math.max(1, loadOf(grid, lightest.picks!));
  const quickest = search(leastLatency(grid, load), expired, { known: lightest.picks, maxWidth: TIE_WIDTH });
  return { picks: quickest.picks!, optimal: lightest.proven && !isWithinLimits(load) };
}

export function solveMmkp(problem: Problem, options: SolveOptions = {}): Selection {
  const { timeLimitMs = Infinity, now = () => performance.now() } = options;
  const deadline = now() + timeLimitMs;
  checkProblem(problem);
  const grid = gridOf(problem);
  const { picks, optimal } = bestPicks(grid, () => now() >= deadline);

  const chosen = problem.tasks.map((task, index) => task.options[picks[index]!]!);
  const totalOf = (resource: string) =>
    chosen.reduce((total, { use }) => total + (use.get(resource) ?? 0), 0);
  return {
    feasible: isWithinLimits(loadOf(grid, picks)),
    optimal,
    choice: new Map(problem.tasks.map(({ id }, index) => [id, chosen[index]!.id])),
    latency: chosen.reduce((total, { latency }) => total + latency, 0),
    use: new Map([...problem.limits.keys()].map((resource) => [resource, totalOf(resource)])),
  };
}
