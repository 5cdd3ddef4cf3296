// The topology as the page shows it: a box for the tasks of one step in one place, and arrows between boxes.
import type { NodeState, Status, TaskStatus } from '../../../protocol/status.js';
import { groups, meanOf, sum } from './sums.js';
import { type Mark, markOf } from './trouble.js';

/** This many nodes that run the same steps, such as a fleet of gateways, are drawn as one. */
const FOLD_FROM_NODES = 4;
/** How much busier than the bottleneck a box must be to replace it, so that the label does not flicker. */
const OVERTAKE = 1.5;
/** A box that is less busy than this limits nothing. */
const BOTTLENECK_FROM = 0.5;

export interface Place {
  id: string;
  label: string;
  state: NodeState | 'none';
}

export interface Box {
  id: string;
  step: string;
  kind: TaskStatus['kind'];
  place: Place;
  tasks: TaskStatus[];
  mark?: Mark;
  /** The `busy` share of the box's busiest task. */
  busy: number;
  waitMs: number;
  serviceMs: number;
}

export interface Arrow {
  id: string;
  from: Box;
  to: Box;
  rate: number;
  transitMs: number;
}

export interface Flow {
  places: Place[];
  boxes: Box[];
  arrows: Arrow[];
}

/** A box on a tuple's path, and the arrow that led to it. */
export interface Hop {
  box: Box;
  via?: Arrow;
}

const NOWHERE: Place = { id: 'nowhere', label: 'no node', state: 'none' };

export function flowOf(status: Status): Flow {
  const places = placesByNode(status);
  const placeOf = ({ node }: TaskStatus): Place => (node !== null && places.get(node)) || NOWHERE;

  const boxes = groups(status.tasks, (task) => [task.operator, placeOf(task).id]).map(([id, tasks]): Box => ({
    id,
    step: tasks[0].operator,
    kind: tasks[0].kind,
    place: placeOf(tasks[0]),
    tasks,
    mark: markOf(status, tasks),
    busy: Math.max(...tasks.map(({ busy }) => busy)),
    waitMs: meanOf(tasks.map((task) => [task.waitMs, Math.max(task.inputRate, task.outputRate)])),
    serviceMs: meanOf(tasks.map((task) => [task.serviceMs, task.inputRate])),
  }));

  const boxOf = new Map(boxes.flatMap((box) => box.tasks.map(({ id }) => [id, box])));
  const known = status.edges.filter(({ from, to }) => boxOf.has(from) && boxOf.has(to));
  const arrows = groups(known, ({ from, to }) => [boxOf.get(from)!.id, boxOf.get(to)!.id]).map(
    ([id, edges]): Arrow => ({
      id,
      from: boxOf.get(edges[0].from)!,
      to: boxOf.get(edges[0].to)!,
      rate: sum(edges.map(({ rate }) => rate)),
      transitMs: meanOf(edges.map((edge) => [edge.transitMs, edge.rate])),
    }),
  );
  return { places: [...new Set(boxes.map(({ place }) => place))], boxes, arrows };
}

function placesByNode({ nodes, tasks }: Status): Map<string, Place> {
  const stepsOn = (id: string) =>
    new Set(tasks.filter(({ node }) => node === id).map((task) => task.operator));
  const places = new Map<string, Place>();
  for (const [, alike] of groups(nodes, ({ id, state }) => [state, ...[...stepsOn(id)].sort()])) {
    const { id: first, state } = alike[0];
    const folded = { id: `node ${first}`, label: `${first} +${alike.length - 1} more`, state };
    for (const { id } of alike) {
      places.set(id, alike.length >= FOLD_FROM_NODES ? folded : { id: `node ${id}`, label: id, state });
    }
  }
  return places;
}

/** The box that would be the first to fall behind, if one is near that. `previous` is the id of the last bottleneck shown. */
export function bottleneckOf({ boxes }: Flow, previous?: string): Box | undefined {
  const score = (box: Box): number =>
    box.id === previous ? Math.min(box.busy * OVERTAKE, box.busy + 0.1) : box.busy;
  // A sink that fails is busy with its retries.
  return boxes
    .filter((box) => score(box) >= BOTTLENECK_FROM && box.mark?.label !== 'failing')
    .sort((a, b) => score(b) - score(a))[0];
}

/** The slowest path from a source to the step `sink`, keeping to arrows that carry tuples where it can. */
export function slowestPath({ boxes, arrows }: Flow, sink: string): Hop[] {
  const known = new Map<Box, Hop[]>();
  const slowest = (paths: Hop[][]): Hop[] => paths.sort((a, b) => timeOf(b) - timeOf(a))[0] ?? [];

  function pathTo(box: Box): Hop[] {
    if (!known.has(box)) {
      // While a changed topology is deployed, old and new edges may form a cycle.
      known.set(box, []);
      const inputs = arrows.filter(({ to }) => to === box);
      const flowing = inputs.filter(({ rate }) => rate > 0);
      const paths = (flowing.length > 0 ? flowing : inputs).map((via) => [...pathTo(via.from), { box, via }]);
      known.set(box, paths.length > 0 ? slowest(paths) : [{ box }]);
    }
    return known.get(box)!;
  }
  return slowest(boxes.filter(({ step }) => step === sink).map(pathTo));
}

/** The parts of each hop's time, up to the moment at which the sink begins to write, as latency is. */
export function timesOf(path: Hop[]): { linkMs: number; waitMs: number; workMs: number }[] {
  let elapsed = 0;
  return path.map(({ box, via }) => {
    const linkMs = via?.transitMs ?? 0;
    // A buffer's wait counts from the arrival of the input, so it includes the hops before it.
    const waitMs = box.kind === 'buffer' ? Math.max(0, box.waitMs - elapsed - linkMs) : box.waitMs;
    const workMs = box.kind === 'sink' ? 0 : box.serviceMs;
    elapsed += linkMs + waitMs + workMs;
    return { linkMs, waitMs, workMs };
  });
}

export function timeOf(path: Hop[]): number {
  return sum(timesOf(path).map(({ linkMs, waitMs, workMs }) => linkMs + waitMs + workMs));
}
