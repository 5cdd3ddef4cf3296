// Draws the topology. The layout is computed again only when the graph's shape changes.
import { hrefToStep } from './address.js';
import { h, patch, svg } from './dom.js';
import { type Arrow, bottleneckOf, type Box, type Flow, flowOf, type Place } from './flow.js';
import { percent, rate } from './format.js';
import { curveBetween, type Frame, type GraphLayout, layOut, type Point } from './graph-layout.js';
import { type Panel, scroller, section } from './panel.js';

/** From this share of its time, a task is close to falling behind. */
export const SATURATED = 0.8;
/** Below this scale the text would be too small, so the graph scrolls instead. */
const MIN_SCALE = 0.72;
/** Widths this close share a layout. */
const ROOM_STEP_PX = 100;
const MAX_LABEL_LENGTH = 22;

const ruler = document.createElement('canvas').getContext('2d')!;
let drawn: { shape: string; layout: GraphLayout } | undefined;
let bottleneck: Box | undefined;

const container = scroller('div', 'Topology');
container.id = 'graph';
const caption = h('p.aside', { id: 'bottleneck' });

export const graph: Panel = {
  element: section('section.card', 'Topology', caption, container),
  show: (status) => showGraph(flowOf(status)),
};

function showGraph(flow: Flow): void {
  bottleneck = bottleneckOf(flow, bottleneck?.id);
  patch(caption, bottleneck ? describeBottleneck(bottleneck) : 'Choose a step to look into it');
  if (flow.boxes.length === 0) return patch(container, h('p.empty', {}, 'No task is running.'));

  const room = Math.floor(container.clientWidth / ROOM_STEP_PX) * ROOM_STEP_PX;
  const shape = JSON.stringify([
    room,
    flow.boxes.map((box) => [box.id, titleOf(box)]),
    flow.arrows.map(({ id }) => id),
  ]);
  if (drawn?.shape !== shape) drawn = { shape, layout: layOut(flow, room, widthOf) };
  const { layout } = drawn;
  const { direction, width, height, frames } = layout;

  const style = `min-width: ${width * MIN_SCALE}px; max-width: ${width * 1.1}px`;
  const label = 'The steps of the topology, by node. The table of tasks has the same figures.';
  patch(
    container,
    svg(
      'svg',
      { viewBox: `0 0 ${width} ${height}`, style, role: 'group', 'aria-label': label },
      flow.places.map((place) => frames.has(place.id) && drawPlace(place, layout)),
      flow.arrows.map((arrow) => drawArrow(arrow, layout)),
      flow.arrows.map(({ id, rate: perSecond }) => {
        const { x, y } = layout.routes.get(id)!;
        return svg('text.rate', { x, y: direction === 'LR' ? y - 8 : y }, rate(perSecond));
      }),
      flow.boxes.map((box) => drawBox(box, layout)),
    ),
  );
}

function describeBottleneck({ step, place, busy }: Box) {
  const headroom = busy < SATURATED ? 'with room to spare' : 'at or near its limit';
  return ['Bottleneck: ', h('strong', {}, step), ` on ${place.label}, ${percent(busy)} busy, ${headroom}`];
}

function drawPlace(place: Place, { frames, direction }: GraphLayout): Element {
  const { x, y, width, height } = fromTopLeft(frames.get(place.id)!);
  // Dagre leaves little room along the flow, and none for a caption.
  const [side, top] = direction === 'LR' ? [6, 4] : [3, 11];
  return svg(
    'g.place',
    { class: place.state },
    svg('rect', { x: x - side, y: y - top, width: width + 2 * side, height: height + top, rx: 10 }),
    svg('text', { x: x + side, y: y - top + 14 }, captionOf(place)),
  );
}

function captionOf({ label, state }: Place): string {
  return state === 'up' || state === 'none' ? label : `${label} · ${state}`;
}

function drawArrow({ id, from, to, rate }: Arrow, { frames, routes, direction }: GraphLayout): Element {
  const port = ({ x, y, width, height }: Frame, side: 1 | -1): Point =>
    direction === 'LR' ? { x: x + (side * width) / 2, y } : { x, y: y + (side * height) / 2 };
  const end = port(frames.get(to.id)!, -1);
  const line = curveBetween(port(frames.get(from.id)!, 1), routes.get(id)!.points, end, direction);
  const head = direction === 'LR' ? 'l-6 -3.5v7z' : 'l-3.5 -6h7z';
  return svg(
    'g.arrow',
    { class: [from.place !== to.place && 'link', rate === 0 && 'idle'].filter(Boolean).join(' ') },
    svg('path.line', { d: line }),
    svg('path.head', { d: `M${end.x} ${end.y}${head}` }),
  );
}

function drawBox(box: Box, { frames }: GraphLayout): Element {
  const frame = frames.get(box.id)!;
  const { x, y, width, height } = fromTopLeft(frame);
  const isBottleneck = box === bottleneck;
  const tone = box.busy >= SATURATED ? 'bad' : 'warn';
  const mark = isBottleneck && box.mark?.tone !== 'bad' ? { label: 'bottleneck', tone } : box.mark;
  const markWidth = mark ? measure('600 10px', mark.label) + 14 : 0;
  const detail = detailOf(box);
  return svg(
    'a.box',
    {
      href: hrefToStep(box.step),
      class: [box.kind, mark && `marked ${mark.tone}`, isBottleneck && 'bottleneck']
        .filter(Boolean)
        .join(' '),
      'aria-label': [`${box.step} on ${box.place.label}`, mark?.label].filter(Boolean).join(', '),
    },
    svg('rect.body', { x, y, width, height, rx: 7 }),
    svg('text.name', { x: frame.x, y: frame.y - (detail ? 7 : 0) }, titleOf(box)),
    detail && svg('text.detail', { x: frame.x, y: frame.y + 8 }, detail),
    !frames.has(box.place.id) && svg('text.where', { x: frame.x, y: y - 8 }, captionOf(box.place)),
    mark && [
      svg('rect.mark', {
        x: frame.x - markWidth / 2,
        y: y + height - 5,
        width: markWidth,
        height: 15,
        rx: 7.5,
      }),
      svg('text.mark', { x: frame.x, y: y + height + 2 }, mark.label),
    ],
  );
}

function titleOf({ step, tasks }: Box): string {
  return tasks.length > 1 ? `${shorten(step)} ×${tasks.length}` : shorten(step);
}

function detailOf(box: Box): string {
  if (box.kind !== 'operator') return box.kind;
  if (box.tasks[0]!.alternatives.length < 2) return '';
  const names = implementationsOf(box);
  return names.length > 1 ? 'mixed' : shorten(names[0]!);
}

function implementationsOf({ tasks }: Box): string[] {
  return [...new Set(tasks.map(({ implementation }) => implementation))];
}

/** Wide enough for any implementation, so that a switch moves nothing. */
function widthOf(box: Box): number {
  const { alternatives } = box.tasks[0]!;
  const details = alternatives.length > 1 ? alternatives.map((name) => measure('11px', shorten(name))) : [];
  return Math.ceil(Math.max(38, measure('600 13px', titleOf(box)), ...details)) + 16;
}

function measure(font: string, text: string): number {
  ruler.font = `${font} ${getComputedStyle(document.body).fontFamily}`;
  return ruler.measureText(text).width;
}

function shorten(text: string): string {
  return text.length > MAX_LABEL_LENGTH ? `${text.slice(0, MAX_LABEL_LENGTH - 1)}…` : text;
}

function fromTopLeft({ x, y, width, height }: Frame): Frame {
  return { x: x - width / 2, y: y - height / 2, width, height };
}
