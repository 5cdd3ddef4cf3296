// A chart of named lines over time. Its legend gives each line's latest value, so nothing needs a pointer.
import uPlot from 'uplot';
import { h, patch } from './dom.js';
import { clock, quantity } from './format.js';

const MIN_SPAN_MS = 15_000;
/** With up to this many points, each is marked. */
const FEW_POINTS = 12;
const COLOURS = 8;

export interface Line {
  name: string;
  times: number[];
  values: number[];
}

const colour = (name: string) => () => getComputedStyle(document.body).getPropertyValue(name);
const colourOfLine = (index: number): string => `--series-${index % COLOURS}`;

export class LineChart {
  private readonly plot = h('div.chart.small', { 'aria-hidden': 'true' }) as HTMLElement;
  private readonly legend = h('ul.lines');
  readonly element = h('div', { hidden: '' }, this.plot, this.legend) as HTMLElement;
  private chart: uPlot | undefined;

  constructor() {
    new ResizeObserver(() => this.plot.clientWidth > 0 && this.chart?.setSize(this.size)).observe(this.plot);
  }

  show(lines: Line[]): void {
    this.element.hidden = lines.length === 0;
    patch(
      this.legend,
      lines.map(({ name, values }, index) =>
        h(
          'li',
          {},
          h('span.key', { style: `--fill: var(${colourOfLine(index)})` }, name),
          h('strong', {}, quantity(values.at(-1)!)),
        ),
      ),
    );
    if (lines.length === 0) return;
    if (this.chart?.series.length !== lines.length + 1) {
      this.chart?.destroy();
      this.chart = this.create(lines.length);
    }
    this.chart.setData(uPlot.join(lines.map(({ times, values }) => [times, values])));
  }

  private get size() {
    return { width: this.plot.clientWidth, height: this.plot.clientHeight };
  }

  private create(lineCount: number): uPlot {
    const font = `11px ${getComputedStyle(document.body).fontFamily}`;
    const axis = { font, stroke: colour('--faint'), ticks: { show: false } };
    const series = Array.from({ length: lineCount }, (_, index): uPlot.Series => {
      const stroke = colour(colourOfLine(index));
      const show = ({ data }: uPlot): boolean =>
        (data[index + 1] as unknown[]).filter(Number.isFinite).length <= FEW_POINTS;
      return { stroke, width: 1.75, spanGaps: true, points: { show, size: 5, width: 0, fill: stroke } };
    });
    const options: uPlot.Options = {
      ...this.size,
      ms: 1,
      padding: [8, 24, 0, 0],
      legend: { show: false },
      cursor: { show: false },
      scales: {
        x: {
          range: ({ data: [times] }) => [
            times[0] ?? 0,
            Math.max(times[times.length - 1] ?? 0, (times[0] ?? 0) + MIN_SPAN_MS),
          ],
        },
      },
      axes: [
        { ...axis, size: 26, space: 90, grid: { show: false }, values: (_, times) => times.map(clock) },
        {
          ...axis,
          size: 58,
          space: 32,
          grid: { stroke: colour('--line'), width: 1 },
          values: (_, all) => all.map(quantity),
        },
      ],
      series: [{}, ...series],
    };
    return new uPlot(options, [[], ...series.map(() => [])], this.plot);
  }
}
