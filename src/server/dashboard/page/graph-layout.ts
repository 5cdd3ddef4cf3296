import { Graph, layout } from '@dagrejs/dagre';
import type { Box, Flow } from './flow.js';
import { sum } from './sums.js';

export interface Point {
  x: number;
  y: number;
}

/** `x` and `y` are the frame's centre. */
export interface Frame extends Point {
  width: number;
  height: number;
}

/** `x` and `y` are where the arrow's label goes. */
interface ArrowPath extends Point {
  points: Point[];
}

export interface GraphLayout {
  direction: Direction;
  width: number;
  height: number;
  /** By the id of a box or place. Places have none in a graph that is too tangled to group. */
  frames: Map<string, Frame>;
  /** By the id of an arrow. */
  routes: Map<string, ArrowPath>;
}

export type Direction = 'LR' | 'TB';
type Spacing = (typeof SPACINGS)[keyof typeof SPACINGS];
type WidthOf = (box: Box) => number;

const BOX_HEIGHT = 42;
const RATE_LABEL = { width: 34, height: 14 };
const SPACINGS = {
  wide: { rankdir: 'LR', ranksep: 48, nodesep: 26, edgesep: 22, marginx: 8, marginy: 6 },
  long: { rankdir: 'LR', ranksep: 12, nodesep: 26, edgesep: 22, marginx: 8, marginy: 6 },
  upright: { rankdir: 'TB', ranksep: 28, nodesep: 12, edgesep: 8, marginx: 6, marginy: 14 },
} as const;
const UPRIGHT_BELOW_PX = 900;
/** A bend this close to a box would be a kink. */
const LEAST_BEND_PX = 16;
const MAX_ATTEMPTS = 12;
/** How many boxes may be laid out over all attempts, which bounds the time that the page stands still. */
const BOX_BUDGET = 160;

/** Lays the flow out for a panel that is `room` pixels wide. */
export function layOut(flow: Flow, room: number, widthOf: WidthOf): GraphLayout {
  if (room < UPRIGHT_BELOW_PX) return tidiest(flow, SPACINGS.upright, widthOf);
  const long = tidiest(flow, SPACINGS.long, widthOf);
  return long.width * 1.5 < room ? tidiest(flow, SPACINGS.wide, widthOf) : long;
}

/**
 * With groups, dagre's result depends much on the order of its input, and on a tangled graph it may overlap
 * them or fail. So this tries several orders and keeps the tidiest, and does without groups if it must.
 */
function tidiest(flow: Flow, spacing: Spacing, widthOf: WidthOf): GraphLayout {
  const attempts = Math.min(MAX_ATTEMPTS, Math.floor(BOX_BUDGET / flow.boxes.length));
  const candidates = Array.from({ length: attempts }, (_, attempt) => {
    const [boxes, arrows] = [reordered(flow.boxes, attempt), reordered(flow.arrows, attempt)];
    try {
      return arrange({ ...flow, boxes, arrows }, spacing, widthOf);
    } catch {
      return [];
    }
  }).flat();
  const sound = candidates.filter((candidate) => isGrouped(flow, candidate));
  return (
    sound.sort((a, b) => sprawlOf(a) - sprawlOf(b))[0] ?? arrange({ ...flow, places: [] }, spacing, widthOf)
  );
}

function arrange({ places, boxes, arrows }: Flow, spacing: Spacing, widthOf: WidthOf): GraphLayout {
  const graph = new Graph({ compound: true });
  graph.setGraph({ ...spacing });
  for (const { id } of places) graph.setNode(id, {});
  for (const box of boxes) {
    graph.setNode(box.id, { width: widthOf(box), height: BOX_HEIGHT });
    if (places.includes(box.place)) graph.setParent(box.id, box.place.id);
  }
  for (const { from, to } of arrows) graph.setEdge(from.id, to.id, { ...RATE_LABEL, labelpos: 'c' });
  layout(graph);

  const { width, height } = graph.graph();
  return {
    direction: spacing.rankdir,
    width,
    height,
    frames: new Map([...places, ...boxes].map(({ id }) => [id, graph.node(id)])),
    routes: new Map(arrows.map(({ id, from, to }) => [id, graph.edge(from.id, to.id)])),
  };
}

/** Rotates and perhaps reverses `items`, with no randomness, so that a topology is always drawn the same. */
function reordered<T>(items: T[], attempt: number): T[] {
  const turn = Math.floor((items.length * attempt) / MAX_ATTEMPTS);
  const turned = [...items.slice(turn), ...items.slice(0, turn)];
  return attempt % 2 === 0 ? turned : turned.reverse();
}

/** Whether each box lies in its own place, and in no other. */
function isGrouped({ boxes, places }: Flow, { frames }: GraphLayout): boolean {
  const holds = (outer: Frame, { x, y }: Frame): boolean =>
    Math.abs(x - outer.x) < outer.width / 2 && Math.abs(y - outer.y) < outer.height / 2;
  return boxes.every((box) =>
    places.every((place) => holds(frames.get(place.id)!, frames.get(box.id)!) === (place === box.place)),
  );
}

function sprawlOf({ width, height, routes }: GraphLayout): number {
  const lengths = [...routes.values()].flatMap(({ points }) =>
    points.slice(1).map(({ x, y }, index) => Math.abs(x - points[index]!.x) + Math.abs(y - points[index]!.y)),
  );
  return width + height + sum(lengths);
}

/** An SVG path that leaves and meets each of its points along the direction of the flow. */
export function curveBetween(start: Point, bends: Point[], end: Point, direction: Direction): string {
  const along = direction === 'LR' ? 'x' : 'y';
  const isClear = (bend: Point): boolean =>
    Math.min(bend[along] - start[along], end[along] - bend[along]) > LEAST_BEND_PX;
  let last = start;
  const curves = [...bends.filter(isClear), end].map(({ x, y }) => {
    const [midX, midY] = [(last.x + x) / 2, (last.y + y) / 2];
    const handles = direction === 'LR' ? [midX, last.y, midX, y] : [last.x, midY, x, midY];
    last = { x, y };
    return `C${handles.join(' ')} ${x} ${y}`;
  });
  return `M${start.x} ${start.y}${curves.join('')}`;
}
