import { Graph, layout } from '@dagrejs/dagre';
import { escapeXml } from '../../formats/escape-xml.js';
import { evaluate, type Problem } from '../../planner-service/index.js';
import { FreshetError } from '../../platform/errors.js';
import { figure, headline, implementationsIn, type ShownPlan, type ViewOptions } from './text.js';

interface Box {
  x: number;
  y: number;
  width: number;
  height: number;
}
type Point = Pick<Box, 'x' | 'y'>;

/** Layout time grows steeply, and a larger picture is unreadable. */
const MAX_EDGES = 200;
const CHAR_WIDTH = 7.5;
const HEADING_HEIGHT = 48;
const DEVICE_TINTS = ['#e8f1fb', '#e9f6ec', '#fdf4e1', '#f2ecfa', '#e4f5f5', '#f3f3f3'];
const STYLE = `text { font: 12px ui-monospace, Menlo, Consolas, monospace; fill: #1f2933; text-anchor: middle }
.heading, .device text { font-weight: bold; text-anchor: start } .note { fill: #52606d }
.device rect { stroke: #b8c2cc } .operator rect { fill: #fff; stroke: #52606d }
.edge polyline { fill: none; stroke: #7b8794; marker-end: url(#arrow) }
.critical rect, .critical polyline { stroke: #c62828; stroke-width: 2.5 }`;

/** A picture of a plan: operators in a box for each device, with the critical path in thick red. */
export function planAsSvg(problem: Problem, plan: ShownPlan, options: ViewOptions = {}): string {
  const { aggregate } = options;
  const result = evaluate(problem, plan.placement, { aggregate, implementations: plan.implementations });
  if (result.delays.length > MAX_EDGES) {
    throw new FreshetError(
      `a picture holds up to ${MAX_EDGES} edges, and this plan has ${result.delays.length}`,
    );
  }
  const operators = Object.keys(result.arrivals);
  const devices = [...new Set(Object.values(plan.placement))];
  const implementations = implementationsIn(plan);
  const note = (id: string): string => [implementations.get(id), figure(result.costs[id]!)].join(' ').trim();
  const step = (id: string): number => result.criticalPath.indexOf(id);

  // Dagre keeps nodes in plain objects, so it is given keys of our own and never a user's names.
  const key = (id: string): string => `operator${operators.indexOf(id)}`;
  const graph = new Graph({ compound: true });
  graph.setGraph({ rankdir: 'TB', nodesep: 30, ranksep: 36, marginx: 16, marginy: 16 });
  devices.forEach((_, index) => graph.setNode(`device${index}`, {}));
  for (const id of operators) {
    const device = plan.placement[id]!;
    graph.setNode(key(id), { width: widthOf(id, note(id), device) + 16, height: 40 });
    graph.setParent(key(id), `device${devices.indexOf(device)}`);
  }
  for (const { from, to, delay } of result.delays) {
    graph.setEdge(key(from), key(to), delay > 0 ? { width: widthOf(figure(delay)), height: 14 } : {});
  }
  layout(graph);

  const deviceShapes = devices.map((device, index) => {
    const box = graph.node(`device${index}`);
    const label = text(box.x - box.width / 2 + 6, box.y - box.height / 2 + 14, device);
    return group('device', false, rect(box, `fill="${DEVICE_TINTS[index % DEVICE_TINTS.length]}"`) + label);
  });
  const edgeShapes = result.delays.map(({ from, to, delay }) => {
    const route = graph.edge(key(from), key(to));
    const bends = route.points.slice(1, -1);
    const [source, target] = [from, to].map((id) => graph.node(key(id)));
    const points = [port(source!, bends[0]!), ...bends, port(target!, bends.at(-1)!)];
    const line = `<polyline points="${points.map(({ x, y }) => `${round(x)},${round(y)}`).join(' ')}"/>`;
    const label = delay > 0 ? text(route.x, route.y + 4, figure(delay), 'note') : '';
    return group('edge', step(from) >= 0 && step(to) === step(from) + 1, line + label);
  });
  const operatorShapes = operators.map((id) => {
    const box = graph.node(key(id));
    const labels = text(box.x, box.y - 3, id) + text(box.x, box.y + 12, note(id), 'note');
    return group('operator', step(id) >= 0, rect(box) + labels);
  });

  const headings = [headline(plan, result.cost, options), 'critical path in red'];
  const drawn = graph.graph();
  const [width, height] = [
    Math.max(drawn.width, widthOf(...headings) + 32),
    drawn.height + HEADING_HEIGHT,
  ].map(Math.ceil);
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" role="img">
<title>${escapeXml(`Placement: ${headings[0]}`)}</title>
<style>${STYLE}</style>
<marker id="arrow" markerUnits="userSpaceOnUse" markerWidth="9" markerHeight="8" refX="9" refY="4" orient="auto"><path d="M0 0L9 4L0 8z" fill="#52606d"/></marker>
<rect width="100%" height="100%" fill="#fff"/>
${headings.map((heading, line) => text(16, 24 + 18 * line, heading, 'heading')).join('\n')}
<g transform="translate(0 ${HEADING_HEIGHT})">
${[...deviceShapes, ...edgeShapes, ...operatorShapes].join('\n')}
</g>
</svg>
`;
}

/** Where an edge meets a box: on its top or bottom, since an edge aimed at a side can pass behind a neighbour. */
function port({ x, y, width, height }: Box, bend: Point): Point {
  const reach = width / 4;
  return {
    x: x + Math.max(-reach, Math.min(reach, bend.x - x)),
    y: y + (Math.sign(bend.y - y) * height) / 2,
  };
}

const round = (value: number): number => Math.round(value * 10) / 10;

const widthOf = (...lines: string[]): number => CHAR_WIDTH * Math.max(...lines.map(({ length }) => length));

const group = (kind: string, isCritical: boolean, content: string): string =>
  `<g class="${kind}${isCritical ? ' critical' : ''}">${content}</g>`;

const rect = ({ x, y, width, height }: Box, more = ''): string =>
  `<rect x="${round(x - width / 2)}" y="${round(y - height / 2)}" width="${round(width)}" height="${round(height)}" rx="6" ${more}/>`;

const text = (x: number, y: number, content: string, kind?: string): string =>
  `<text x="${round(x)}" y="${round(y)}"${kind ? ` class="${kind}"` : ''}>${escapeXml(content)}</text>`;
