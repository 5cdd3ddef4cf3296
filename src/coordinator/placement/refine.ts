// Improves a plan by the forecast. The planner adds up fixed costs, so it cannot see that tasks which share a thread
// or a link queue behind each other.
import { ensure, sum } from '../../platform/collections.js';
import { forecast } from './forecast.js';
import type { Network } from './network.js';
import type { Locations, PlannedLocation } from './placer.js';
import { placedAt, type WorkflowVertex } from './workflow.js';

/** The tasks and flows that one search may forecast in all. It runs on the coordinator's thread, for tens of ms. */
const MAX_WORK = 8_000;
/** A change must gain this much, since each takes the plan further from the one with the least traffic. */
const MIN_GAIN = { ms: 0.3, share: 0.03 };

type Change = [task: string, location: PlannedLocation][];

interface Candidate {
  locations: Locations;
  excess: number;
  /** The sinks' 95th percentiles, and the penalties of the implementations. */
  ms: number;
}

/** Less overload comes first, and then less latency. */
function isBetter(a: Candidate, b: Candidate): boolean {
  if (a.excess < b.excess * (1 - MIN_GAIN.share)) return true;
  return a.excess <= b.excess && b.ms - a.ms > Math.max(MIN_GAIN.ms, MIN_GAIN.share * b.ms);
}

/** Makes the best single change, for as long as there is one. Unless tasks `mayMove`, only implementations change. */
export function refine(
  tasks: WorkflowVertex[],
  start: Locations,
  network: Network,
  { mayMove }: { mayMove: boolean },
): Locations {
  let forecastsLeft = MAX_WORK / sum(tasks, ({ inputs }) => 1 + inputs.length);
  const candidateAt = (locations: Locations): Candidate => {
    const { excess, tails } = forecast(tasks, locations, network);
    const penaltyOf = (task: WorkflowVertex): number =>
      placedAt(task, locations.get(task.id)!).choice.penaltyMs / task.unit.parallelism;
    return { locations, excess, ms: sum([...tails.values()], (ms) => ms) + sum(tasks, penaltyOf) };
  };
  let best = candidateAt(start);
  for (let from; from !== best;) {
    from = best;
    for (const change of changesTo(tasks, from.locations, mayMove)) {
      if (--forecastsLeft < 0) return best.locations;
      const next = candidateAt(new Map([...from.locations, ...change]));
      if (isBetter(next, best)) best = next;
    }
  }
  return best.locations;
}

/** The cheaper changes come first, so that they win a tie. */
function* changesTo(tasks: WorkflowVertex[], locations: Locations, mayMove: boolean): Generator<Change> {
  const locationOf = ({ id }: WorkflowVertex): PlannedLocation => locations.get(id)!;
  const units = new Map<string, WorkflowVertex[]>();
  for (const task of tasks) ensure(units, task.unit.id, () => []).push(task);
  for (const instances of units.values()) {
    const first = instances[0]!;
    const { node, choice } = placedAt(first, locationOf(first));
    for (const { implementation } of first.choicesOn(node).filter((other) => other !== choice))
      yield instances.map((task) => [task.id, { ...locationOf(task), implementation }]);
  }
  if (!mayMove) return;

  const movable = tasks.filter(({ nodes }) => nodes.length > 1);
  const tried = new Set<string>();
  for (const task of movable) {
    // Moving a task alone adds two crossings. Moving it with all that follows or precedes it on its node adds none.
    const beside = movable.filter((other) => locationOf(other).node === locationOf(task).node);
    const index = beside.indexOf(task);
    for (const group of [[task], beside.slice(index), beside.slice(0, index + 1)]) {
      const key = group.map(({ id }) => id).join();
      if (tried.has(key)) continue;
      tried.add(key);
      for (const node of task.nodes) {
        if (node.id === locationOf(task).node || !group.every(({ nodes }) => nodes.includes(node))) continue;
        yield group.map((each) => [each.id, { ...locationOf(each), node: node.id }]);
      }
    }
  }
}
