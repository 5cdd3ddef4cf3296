// The public API of 'freshet/planner'.
export { evaluate, type EvaluateOptions, type Evaluation, type Excess } from './evaluate.js';
export type { PlanOptions } from './options.js';
export { plan, Planner } from './planner.js';
export { PlanningError } from './problem.js';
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
} from './problem.js';
export { PlannerThread } from './thread.js';
