// Spring relaxation, as in SBON and NEMO. Processing costs play no part.
import { seededRandom } from '../../platform/random.js';
import type { Attempt, Outcome } from '../attempt.js';
import { placeBest, placePinned } from '../greedy.js';
import { hostsOf, type Vertex } from '../model.js';

type Point = number[];

const DIMENSIONS = 3;
/** Each device measures its latency to this many others, as a Vivaldi node does to its peers. */
const PEERS = 32;
const EMBEDDING_ROUNDS = 60;
const MAX_RELAXATIONS = 1_000;

const distance = (a: Point, b: Point): number =>
  Math.sqrt(a.reduce((sum, x, axis) => sum + (x - b[axis]!) ** 2, 0));

const centre = (points: Point[]): Point =>
  points[0]!.map((_, axis) => points.reduce((sum, point) => sum + point[axis]!, 0) / points.length);

/** An iteration is one round in which every free operator moves to where its springs balance. */
export function spring(attempt: Attempt): Outcome {
  const { operators } = attempt.model;
  const devices = embed(attempt);
  const positions = operators.map(({ configs }) => centre(configs.map(({ device }) => devices.get(device)!)));
  const isFree = ({ configs }: Vertex): boolean => configs[0]!.device !== configs.at(-1)!.device;

  let stoppedBy;
  for (let moved = Infinity; moved > 1e-6 && attempt.iterations < MAX_RELAXATIONS; attempt.iterations++) {
    stoppedBy = attempt.limitReached();
    if (stoppedBy) break;
    moved = 0;
    for (const { index, inputs, outputs } of operators.filter(isFree)) {
      const neighbours = [...inputs.map(({ from }) => from), ...outputs.map(({ to }) => to)];
      if (neighbours.length === 0) continue;
      const balanced = centre(neighbours.map((neighbour) => positions[neighbour.index]!));
      moved = Math.max(moved, distance(balanced, positions[index]!));
      positions[index] = balanced;
    }
  }

  const draft = placePinned(attempt.newDraft());
  for (const operator of operators.filter((each) => !draft.isPlaced(each))) {
    placeBest(draft, operator, ({ device }) => distance(devices.get(device)!, positions[operator.index]!));
  }
  attempt.offer(draft);
  return { untried: 0, stoppedBy };
}

/** Vivaldi: gives each device that can run an operator a point, so that distances approach latencies. */
function embed({ model, isOutOfTime }: Attempt): Map<number, Point> {
  const random = seededRandom(1);
  const routes = model.network.routesFor(0);
  const hosts = hostsOf(model.operators);
  const points = new Map(hosts.map((host) => [host, Array.from({ length: DIMENSIONS }, random)]));
  const shuffled = hosts.map((host) => ({ host, key: random() })).sort((a, b) => a.key - b.key);
  const peers = shuffled.slice(0, PEERS).map(({ host }) => host);

  for (let round = 0; round < EMBEDDING_ROUNDS && !isOutOfTime(); round++) {
    const step = 0.5 * (1 - round / EMBEDDING_ROUNDS) ** 2;
    for (const peer of peers) {
      const [anchor, latencies] = [points.get(peer)!, routes.from(peer)];
      for (const [host, point] of points) {
        const apart = distance(point, anchor);
        if (apart === 0) continue;
        const push = (step * (latencies[host]! - apart)) / apart;
        for (let axis = 0; axis < DIMENSIONS; axis++) point[axis]! += push * (point[axis]! - anchor[axis]!);
      }
    }
  }
  return points;
}
