import { LIVE_AGGREGATE, type LiveAlgorithm, type Solver } from '../../coordinator/placement/strategy.js';
import { PlannerThread } from '../../planner-service/thread.js';
import { ensure } from '../../platform/collections.js';

/** Short, because a region may be waiting for the plan. Most problems are solved in a few ms. */
const PLANNING_LIMIT_MS = 200;

/** A thread takes more memory than a small job does, so all jobs with one algorithm share one. */
const threads = new Map<LiveAlgorithm, PlannerThread>();

/** The thread starts with the first problem, and does not keep the process alive. */
export function sharedPlanner(algorithm: LiveAlgorithm): Solver {
  const thread = ensure(
    threads,
    algorithm,
    () =>
      new PlannerThread({
        aggregate: LIVE_AGGREGATE,
        algorithm: algorithm === 'round-robin' ? undefined : algorithm,
        timeLimitMs: PLANNING_LIMIT_MS,
      }),
  );
  return { update: (problem) => thread.update(problem) };
}
