import { readFileSync } from 'node:fs';
// #region replan
import { evaluate, Planner, type Problem } from 'freshet/planner';

const problem = JSON.parse(readFileSync('examples/planner/camera.json', 'utf8')) as Problem;
const planner = new Planner({ aggregate: 'max', timeLimitMs: 2_000 });

const first = planner.update(problem);
const second = planner.apply({ scale: 'detect', by: 10 });
const ifNothingMoves = evaluate(planner.problem!, first.placement);

console.log(`moving saves ${ifNothingMoves.cost - second.cost} ms`);
// #endregion
