// The public API of 'freshet/planner'.
export { evaluate, type EvaluateOptions, type Evaluation, type Excess } from '../planner/evaluate.js';
export type { PlanOptions } from '../planner/options.js';
export { plan, Planner } from '../planner/planner.js';
export { PlanningError } from '../planner/problem.js';
export type {
  Aggregate,
  Change,
  Configuration,
  Device,
  Edge,
  Link,
  Operator,
  Placement,
  Plan,
  Problem,
  Resources,
} from '../planner/problem.js';
export { PlannerThread } from './thread.js';
