// From a workflow to a seat for each task. There is always an answer, however little room there is.
import { ALGORITHMS } from '../../planner/options.js';
import { type Plan, PlanningError, type Problem } from '../../planner/problem.js';
import type { Network } from './network.js';
import type { Seats } from './placer.js';
import { type Framing, machineShare, problemOf } from './problem.js';
import type { WorkflowVertex } from './workflow.js';

export const LIVE_ALGORITHMS = [...ALGORITHMS, 'round-robin'] as const;
export type LiveAlgorithm = (typeof LIVE_ALGORITHMS)[number];

/** `sum` counts every path to every sink, where `max` would leave all but the slowest free to go anywhere. */
export const LIVE_AGGREGATE = 'sum';

/** A `Planner` or a `PlannerThread`. */
export interface Solver {
  update(problem: Problem): Plan | Promise<Plan>;
  close?(): Promise<void>;
}

export interface Solution {
  locations: Seats;
  /** Absent if there was nothing to search for. */
  plan?: Plan;
}

/** With these, the share that fits is found to within about a tenth, down to a thousandth. */
const SHARES = { least: 2 ** -10, halvings: 6 };

export const hasChoice = (tasks: WorkflowVertex[]): boolean => tasks.some(({ sites }) => sites.length > 1);

/** Deals tasks out to the nodes in turn, with no regard to cost. */
export function roundRobin(tasks: WorkflowVertex[]): Solution {
  let turn = 0;
  const deal = ({ sites }: WorkflowVertex): string => sites[sites.length > 1 ? turn++ % sites.length : 0]!.id;
  return { locations: new Map(tasks.map((task) => [task.id, { node: deal(task) }])) };
}

export interface SolveOptions {
  /** Where tasks are now. */
  locations?: Seats;
  /** Ends the search for the largest share, though never before there is a plan. */
  isLate?: () => boolean;
}

/** Where not everything fits, it gives the plan that carries the largest share of the input. */
export async function solve(
  tasks: WorkflowVertex[],
  network: Network,
  solver: Solver,
  { locations, isLate = () => false }: SolveOptions = {},
): Promise<Solution> {
  if (!hasChoice(tasks)) return roundRobin(tasks);
  async function attempt(framing: Framing): Promise<Plan | undefined> {
    try {
      return await solver.update(problemOf(tasks, network, { locations, ...framing }));
    } catch (error) {
      if (error instanceof PlanningError && ['capacity', 'limit'].includes(error.reason)) return undefined;
      throw error;
    }
  }

  const most = machineShare(tasks);
  let plan = await attempt({ load: most });
  if (!plan) {
    // Nodes and links are eased apart, so that a narrow link does not excuse crowding a node.
    const nodes = await largestShare(most, isLate, (load) => attempt({ load, traffic: 0 }));
    plan = (await largestShare(1, isLate, (traffic) => attempt({ load: nodes.share, traffic }))).plan;
  }
  if (!plan) throw new PlanningError('no plan was found in time', 'limit');
  const [nodes, implementations] = [plan.placement, plan.implementations ?? {}];
  const seatOf = ({ id, sites }: WorkflowVertex) => ({
    node: nodes[id] ?? sites[0]!.id,
    implementation: implementations[id],
  });
  return { locations: new Map(tasks.map((task) => [task.id, seatOf(task)])), plan };
}

async function largestShare(
  most: number,
  isLate: () => boolean,
  attempt: (share: number) => Promise<Plan | undefined>,
): Promise<{ share: number; plan: Plan | undefined }> {
  let best = { share: most, plan: await attempt(most) };
  let [low, high] = [most * SHARES.least, most];
  for (let step = best.plan ? Infinity : 0; step < SHARES.halvings && !isLate(); step++) {
    const share = Math.sqrt(low * high);
    const plan = await attempt(share);
    if (plan) [low, best] = [share, { share, plan }];
    else high = share;
  }
  return best.plan ? best : { share: 0, plan: await attempt(0) };
}
