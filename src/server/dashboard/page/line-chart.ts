// A chart of named lines over time. Its legend gives each line's latest value, so nothing needs a pointer.
import uPlot from 'uplot';
import { h, patch } from './dom.js';
import { clock, quantity } from './format.js';
import { baseOptions, followSize, lineSeries } from './plot.js';

const MIN_SPAN_MS = 15_000;
const LINE = { width: 1.75, dotSize: 5, maxDots: 12 };
const COLOURS = 8;

export interface Line {
  name: string;
  times: number[];
  values: number[];
}

const colourOfLine = (index: number): string => `--series-${index % COLOURS}`;

export class LineChart {
  private readonly plot = h('div.chart.small', { 'aria-hidden': 'true' }) as HTMLElement;
  private readonly legend = h('ul.lines');
  readonly element = h('div', { hidden: '' }, this.plot, this.legend) as HTMLElement;
  private chart: uPlot | undefined;

  constructor() {
    followSize(this.plot, () => this.chart);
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

  private create(lineCount: number): uPlot {
    const series = Array.from({ length: lineCount }, (_, index) => ({
      ...lineSeries(colourOfLine(index), LINE),
      spanGaps: true,
    }));
    const options: uPlot.Options = {
      ...baseOptions(
        this.plot,
        { space: 90, values: (_, times) => times.map(clock) },
        { size: 58, values: (_, all) => all.map(quantity) },
      ),
      padding: [8, 24, 0, 0],
      cursor: { show: false },
      scales: {
        x: {
          range: ({ data: [times] }) => [
            times[0] ?? 0,
            Math.max(times[times.length - 1] ?? 0, (times[0] ?? 0) + MIN_SPAN_MS),
          ],
        },
      },
      series: [{}, ...series],
    };
    return new uPlot(options, [[], ...series.map(() => [])], this.plot);
  }
}
