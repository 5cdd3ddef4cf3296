import { LIVE_AGGREGATE, type LiveAlgorithm, type Solver } from '../../coordinator/placement/strategy.js';
import type { PlanOptions } from '../../planner/options.js';
import { Planner } from '../../planner/planner.js';
import type { Problem } from '../../planner/problem.js';
import { PlannerThread } from '../../planner-service/thread.js';
import { ensure } from '../../platform/collections.js';

/** Short, because a region may be waiting for the plan. Most problems are solved in a few ms. */
const PLANNING_LIMIT_MS = 200;
/** A problem with no more placements than this is solved too quickly to hold up the server. */
const FEW_PLACEMENTS = 1_000;
const IDLE_THREAD_MS = 30_000;

/** A thread takes more memory than a small job does, so all jobs with one algorithm share one, which ends when idle. */
const threads = new Map<LiveAlgorithm, { thread: PlannerThread; idle: NodeJS.Timeout }>();

const placementsOf = ({ operators }: Problem): number =>
  operators.reduce((count, { configurations }) => count * (configurations?.length ?? 1), 1);

function threadFor(algorithm: LiveAlgorithm, options: PlanOptions): PlannerThread {
  const { thread, idle } = ensure(threads, algorithm, () => ({
    thread: new PlannerThread(options),
    idle: setTimeout(() => {
      threads.delete(algorithm);
      void thread.close();
    }, IDLE_THREAD_MS).unref(),
  }));
  idle.refresh();
  return thread;
}

/** Solves small problems at once, and the others on a thread that does not keep the process alive. */
export function sharedPlanner(algorithm: LiveAlgorithm): Solver {
  const options: PlanOptions = {
    aggregate: LIVE_AGGREGATE,
    algorithm: algorithm === 'round-robin' ? undefined : algorithm,
    timeLimitMs: PLANNING_LIMIT_MS,
  };
  const planner = new Planner(options);
  return {
    update: (problem) =>
      (placementsOf(problem) <= FEW_PLACEMENTS ? planner : threadFor(algorithm, options)).update(problem),
  };
}
