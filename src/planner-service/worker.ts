// The other side of PlannerThread.
import { parentPort, workerData } from 'node:worker_threads';
import type { PlanOptions } from '../planner/options.js';
import { Planner } from '../planner/planner.js';
import {
  PlanningError,
  type Change,
  type Plan,
  type PlanningFailure,
  type Problem,
} from '../planner/problem.js';

export type Request = { problem: Problem } | { change: Change };
export type Reply = { plan: Plan } | { error: string; reason: PlanningFailure };

const planner = new Planner(workerData as PlanOptions);

function answer(request: Request): Reply {
  try {
    return { plan: 'problem' in request ? planner.update(request.problem) : planner.apply(request.change) };
  } catch (error) {
    if (error instanceof PlanningError) return { error: error.message, reason: error.reason };
    throw error;
  }
}

parentPort!.on('message', (request: Request) => parentPort!.postMessage(answer(request)));
