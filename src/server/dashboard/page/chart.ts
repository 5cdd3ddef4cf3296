// A chart over time in the page's colours, which follows the size of its container.
import uPlot from 'uplot';
import { clock } from './format.js';

const MIN_SPAN_MS = 15_000;

export interface ChartOptions {
  /** Each is the name of a CSS variable. */
  colours: string[];
  label: (value: number) => string;
  fromZero?: boolean;
  /** Whether to draw dots in place of lines. */
  dotted?: () => boolean;
  /** Times to mark with a vertical line. */
  marks?: () => number[];
  /** Called with the index of the point under the pointer. */
  onHover: (index: number | undefined) => void;
}

const colour = (name: string) => () => getComputedStyle(document.body).getPropertyValue(name);

export function timeChart(container: HTMLElement, options: ChartOptions): uPlot {
  const { label, dotted = () => false, marks = () => [] } = options;
  const font = `11px ${getComputedStyle(document.body).fontFamily}`;
  const axis = { font, stroke: colour('--faint'), ticks: { show: false } };
  const line = uPlot.paths.linear!();
  const sizeNow = () => ({ width: container.clientWidth, height: container.clientHeight });

  const chart = new uPlot(
    {
      ...sizeNow(),
      ms: 1,
      padding: [8, 24, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false, y: false } },
      scales: {
        x: { range: ({ data: [times] }) => spanOf(times[0] ?? 0, times[times.length - 1] ?? 0) },
        y: options.fromZero ? { range: (_, _min, max) => [0, max * 1.15 || 1] } : {},
      },
      axes: [
        { ...axis, size: 26, space: 90, grid: { show: false }, values: (_, times) => times.map(clock) },
        {
          ...axis,
          size: 58,
          space: 32,
          grid: { stroke: colour('--line'), width: 1 },
          values: (_, all) => all.map(label),
        },
      ],
      series: [
        {},
        ...options.colours.map((name): uPlot.Series => ({
          stroke: colour(name),
          width: 1.75,
          paths: (...span) => (dotted() ? null : line(...span)),
          points: {
            show: ({ data }) => dotted() || data[0].length < 3,
            size: 5,
            width: 0,
            fill: colour(name),
          },
        })),
      ],
      hooks: {
        setCursor: [({ cursor }) => options.onHover(cursor.idx ?? undefined)],
        drawAxes: [(self) => drawMarks(self, marks())],
      },
    },
    [[], ...options.colours.map(() => [])],
    container,
  );
  new ResizeObserver(() => chart.setSize(sizeNow())).observe(container);
  return chart;
}

function spanOf(first: number, last: number): [number, number] {
  return [first, Math.max(last, first + MIN_SPAN_MS)];
}

function drawMarks(chart: uPlot, times: number[]): void {
  const { ctx, bbox } = chart;
  ctx.save();
  ctx.strokeStyle = colour('--faint')();
  ctx.lineWidth = uPlot.pxRatio;
  ctx.setLineDash([3 * uPlot.pxRatio, 3 * uPlot.pxRatio]);
  ctx.beginPath();
  for (const x of times.map((time) => chart.valToPos(time, 'x', true))) {
    if (x < bbox.left || x > bbox.left + bbox.width) continue;
    ctx.moveTo(x, bbox.top);
    ctx.lineTo(x, bbox.top + bbox.height);
  }
  ctx.stroke();
  ctx.restore();
}
