// Finds a location for each task of a workflow. There is always an answer, however short of capacity the cluster is.
import { ALGORITHMS } from '../../planner/options.js';
import { type Plan, PlanningError, type Problem } from '../../planner/problem.js';
import type { Network } from './network.js';
import type { Locations } from './placer.js';
import { type ProblemOptions, machineShare, problemOf } from './problem.js';
import { refine } from './refine.js';
import type { WorkflowVertex } from './workflow.js';

export const LIVE_ALGORITHMS = [...ALGORITHMS, 'round-robin'] as const;
export type LiveAlgorithm = (typeof LIVE_ALGORITHMS)[number];

/** `sum` counts every path to every sink by its weight, where `max` would leave all but the slowest free to go anywhere. */
export const LIVE_AGGREGATE = 'sum';

/** A `Planner` or a `PlannerThread`. */
export interface Solver {
  update(problem: Problem): Plan | Promise<Plan>;
  close?(): Promise<void>;
}

export interface Solution {
  locations: Locations;
  /** Absent if there was nothing to search for. */
  plan?: Plan;
}

/** These find the share that fits to within about a tenth, for shares down to a thousandth. */
const SHARES = { min: 2 ** -10, halvings: 6 };

export const hasChoice = (tasks: WorkflowVertex[]): boolean => tasks.some(({ nodes }) => nodes.length > 1);

/** Assigns tasks to nodes in turn, with no regard to cost. */
export function roundRobin(tasks: WorkflowVertex[]): Solution {
  let turn = 0;
  const deal = ({ nodes }: WorkflowVertex): string => nodes[nodes.length > 1 ? turn++ % nodes.length : 0]!.id;
  return { locations: new Map(tasks.map((task) => [task.id, { node: deal(task) }])) };
}

interface SolveOptions {
  /** Where tasks are now. */
  locations?: Locations;
  /** Ends the search for the largest share, though never before there is a plan. */
  isLate?: () => boolean;
  /** Whether the planner's answer is refined by the forecast. A baseline's is not. */
  refined?: boolean;
}

/** If the whole load does not fit, returns the plan that carries the largest share of it. */
export async function solve(
  tasks: WorkflowVertex[],
  network: Network,
  solver: Solver,
  { locations, refined, isLate = () => false }: SolveOptions = {},
): Promise<Solution> {
  if (!hasChoice(tasks)) return roundRobin(tasks);
  async function attempt(options: ProblemOptions): Promise<Plan | undefined> {
    try {
      return await solver.update(problemOf(tasks, network, { locations, ...options }));
    } catch (error) {
      if (error instanceof PlanningError && ['capacity', 'limit'].includes(error.reason)) return undefined;
      throw error;
    }
  }

  const max = machineShare(tasks);
  let plan = await attempt({ load: max });
  if (!plan) {
    // Load and traffic are scaled down separately, so that a narrow link does not excuse overloading a node.
    const { share } = await largestShare(max, isLate, (load) => attempt({ load, traffic: 0 }));
    plan = (await largestShare(1, isLate, (traffic) => attempt({ load: share, traffic }))).plan;
  }
  if (!plan) throw new PlanningError('no plan was found in time', 'limit');
  const { placement, implementations = {} } = plan;
  const locationOf = ({ id, nodes }: WorkflowVertex) => ({
    node: placement[id] ?? nodes[0]!.id,
    implementation: implementations[id],
  });
  const planned = new Map(tasks.map((task) => [task.id, locationOf(task)]));
  // Spreading work over one machine costs CPU, so that is done only for capacity.
  const mayMove = !tasks.every(({ nodes }) => network.areAlike(nodes));
  return { locations: refined ? refine(tasks, planned, network, { mayMove }) : planned, plan };
}

async function largestShare(
  max: number,
  isLate: () => boolean,
  attempt: (share: number) => Promise<Plan | undefined>,
): Promise<{ share: number; plan: Plan | undefined }> {
  let best = { share: max, plan: await attempt(max) };
  let [low, high] = [max * SHARES.min, max];
  for (let step = best.plan ? Infinity : 0; step < SHARES.halvings && !isLate(); step++) {
    const share = Math.sqrt(low * high);
    const plan = await attempt(share);
    if (plan) [low, best] = [share, { share, plan }];
    else high = share;
  }
  return best.plan ? best : { share: 0, plan: await attempt(0) };
}
