// A chart of the history in the page's colours, with a mark for each event. It follows the size of its container.
import uPlot from 'uplot';
import { clock, day } from './format.js';
import { baseOptions, colour, followSize, lineSeries } from './plot.js';

const DAY_MS = 86_400_000;
const LINE = { width: 1.5, dotSize: 4, maxDots: 40 };

/** `null` breaks a line, and `undefined` is passed over. */
export type Values = (number | null | undefined)[];

export interface Drawing {
  span: [from: number, to: number];
  times: number[];
  lines: Values[];
  marks: { time: number; colour: string }[];
}

export interface ChartOptions {
  /** For each line, the name of a CSS variable, as for a mark. The first line is drawn on top. */
  colours: string[];
  label: (value: number) => string;
  /** The axis reaches at least this far. */
  least: number;
  /** Called with the index of the time under the pointer, in this chart or another. */
  onHover: (index: number | undefined) => void;
}

/** Returns the function that draws. */
export function timeChart(container: HTMLElement, options: ChartOptions): (drawing: Drawing) => void {
  let shown: Drawing = { span: [0, 1], times: [], lines: [], marks: [] };

  const chart = new uPlot(
    {
      ...baseOptions(
        container,
        { space: 80, values: (_, times) => timeLabels(times) },
        { size: 62, values: (_, all) => all.map(options.label) },
      ),
      padding: [10, 24, 0, 0],
      cursor: { y: false, drag: { x: false, y: false }, sync: { key: 'history' } },
      scales: {
        x: { range: () => shown.span },
        y: { range: (_, _min, max) => [0, Math.max(max * 1.1, options.least)] },
      },
      series: [{}, ...options.colours.toReversed().map((name) => lineSeries(name, LINE))],
      hooks: {
        setCursor: [({ cursor }) => options.onHover(cursor.idx ?? undefined)],
        drawAxes: [(self) => drawMarks(self, shown.marks)],
      },
    },
    [[], ...options.colours.map(() => [])],
    container,
  );
  followSize(container, () => chart);
  return (drawing) => {
    shown = drawing;
    chart.setData([drawing.times, ...drawing.lines.toReversed()]);
  };
}

function timeLabels(times: number[]): string[] {
  const stepMs = (times[1] ?? 0) - (times[0] ?? 0);
  return times.map((time) => {
    const text = clock(time);
    if (text === '00:00:00' || stepMs > DAY_MS / 2) return day(time);
    return stepMs < 60_000 ? text : text.slice(0, -3);
  });
}

function drawMarks(chart: uPlot, marks: Drawing['marks']): void {
  const { ctx, bbox } = chart;
  const unit = uPlot.pxRatio;
  ctx.save();
  ctx.lineWidth = unit;
  ctx.setLineDash([2 * unit, 3 * unit]);
  for (const name of new Set(marks.map((mark) => mark.colour))) {
    const places = marks.flatMap((mark) =>
      mark.colour === name ? Math.round(chart.valToPos(mark.time, 'x', true)) : [],
    );
    ctx.strokeStyle = ctx.fillStyle = colour(name)();
    ctx.beginPath();
    for (const x of new Set(places)) {
      ctx.fillRect(x - 2 * unit, bbox.top - 6 * unit, 4 * unit, 4 * unit);
      ctx.moveTo(x, bbox.top);
      ctx.lineTo(x, bbox.top + bbox.height);
    }
    ctx.stroke();
  }
  ctx.restore();
}
