// Line and bar charts, as SVG.
import { escapeXml } from '../formats/escape-xml.js';

export interface Estimate {
  y: number;
  /** Half the length of the error bar. */
  error?: number;
}

export interface Chart {
  kind: 'line' | 'bar';
  title: string;
  xLabel: string;
  yLabel: string;
  /** Numbers along a line chart are placed by value; anything else is spaced evenly. */
  x: (string | number)[];
  /** A value for each `x`; `undefined` leaves a gap. Values are taken to be at least 0. */
  series: { name: string; values: (Estimate | number | undefined)[] }[];
  logY?: boolean;
}

export const figure = (value: number): string =>
  value.toLocaleString(
    'en-US',
    Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 },
  );

const [WIDTH, HEIGHT] = [800, 420];
const PLOT = { left: 80, right: 610, top: 44, bottom: 360 };
/** Okabe and Ito's palette, which colour-blind readers can tell apart. */
const COLOURS = ['#0072b2', '#d55e00', '#009e73', '#cc79a7', '#e69f00', '#56b4e9', '#000000'];

const at = (value: number): string => value.toFixed(1);
const text = (x: number, y: number, content: string, more = 'text-anchor="middle"'): string =>
  `<text x="${at(x)}" y="${at(y)}" ${more}>${escapeXml(content)}</text>`;

function yAxis(points: Estimate[], isLog: boolean): { ticks: number[]; place: (y: number) => number } {
  const highest = Math.max(0, ...points.map(({ y, error = 0 }) => y + error)) || 1;
  let ticks;
  if (isLog) {
    const lowest = Math.min(highest, ...points.map(({ y }) => y).filter((y) => y > 0));
    const first = Math.ceil(Math.log10(lowest)) - 1;
    ticks = Array.from({ length: Math.ceil(Math.log10(highest)) - first + 1 }, (_, i) => 10 ** (first + i));
  } else {
    const decade = 10 ** Math.floor(Math.log10(highest / 6));
    const step = [1, 2, 5, 10].find((size) => size * decade * 6 >= highest)! * decade;
    ticks = Array.from({ length: Math.ceil(highest / step) + 1 }, (_, i) => i * step);
  }
  const scale = (y: number): number => (isLog ? Math.log10(y) : y);
  const [low, high] = [ticks[0]!, ticks.at(-1)!];
  const share = (y: number): number => (scale(Math.max(y, low)) - scale(low)) / (scale(high) - scale(low));
  return { ticks, place: (y) => PLOT.bottom - share(y) * (PLOT.bottom - PLOT.top) };
}

function xPositions({ kind, x }: Chart): number[] {
  const span = PLOT.right - PLOT.left;
  const numbers = x.filter((value) => typeof value === 'number');
  const [low, high] = [Math.min(...numbers), Math.max(...numbers)];
  return kind === 'line' && numbers.length === x.length && low < high
    ? numbers.map((value) => PLOT.left + span * (0.03 + (0.94 * (value - low)) / (high - low)))
    : x.map((_, index) => PLOT.left + (span * (index + 0.5)) / x.length);
}

/** The labels along the x axis, less those that would run into the one before. */
function xLabels({ x }: Chart, positions: number[]): string[] {
  let taken = -Infinity;
  return x.flatMap((value, index) => {
    const label = typeof value === 'number' ? figure(value) : value;
    const half = label.length * 3.3;
    if (positions[index]! - half < taken) return [];
    taken = positions[index]! + half + 4;
    return text(positions[index]!, PLOT.bottom + 18, label);
  });
}

export function chartSvg(chart: Chart): string {
  const series = chart.series.map(({ values }) =>
    values.flatMap((value, index) => {
      const point = typeof value === 'number' ? { y: value } : value;
      return point && Number.isFinite(point.y) ? { ...point, index } : [];
    }),
  );
  const { ticks, place } = yAxis(series.flat(), chart.logY ?? false);
  const positions = xPositions(chart);
  const barWidth =
    chart.kind === 'bar' ? (0.8 * (PLOT.right - PLOT.left)) / chart.x.length / series.length : 0;

  const drawings = series.map((points, order) => {
    const colour = COLOURS[order % COLOURS.length]!;
    const xOf = (index: number): number => positions[index]! + barWidth * (order - (series.length - 1) / 2);
    const marks = points.map(({ y, error, index }) => {
      const [x, top] = [xOf(index), place(y)];
      const mark = barWidth
        ? `<rect x="${at(x - barWidth / 2)}" y="${at(top)}" width="${at(barWidth)}" height="${at(PLOT.bottom - top)}"/>`
        : `<circle cx="${at(x)}" cy="${at(top)}" r="3"/>`;
      if (!error) return mark;
      return `${mark}<path d="M${at(x - 3)} ${at(place(y + error))}h6h-3V${at(place(y - error))}h-3h6" fill="none" stroke="#333"/>`;
    });
    const corners = points.map(({ y, index }) => `${at(xOf(index))},${at(place(y))}`).join(' ');
    const line = barWidth
      ? ''
      : `<polyline points="${corners}" fill="none" stroke="${colour}" stroke-width="2"/>`;
    const keyY = PLOT.top + 20 * order;
    const swatch = `<rect x="${PLOT.right + 16}" y="${keyY}" width="12" height="12"/>`;
    const name = text(PLOT.right + 34, keyY + 10, chart.series[order]!.name, '');
    return `<g fill="${colour}">${line}${marks.join('')}${swatch}</g>${name}`;
  });

  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${HEIGHT}" viewBox="0 0 ${WIDTH} ${HEIGHT}" font-family="sans-serif" font-size="12" role="img">`,
    `<title>${escapeXml(chart.title)}</title><rect width="100%" height="100%" fill="#fff"/>`,
    text(PLOT.left, 24, chart.title, 'font-size="15" font-weight="bold"'),
    ...ticks.map((tick) => `<path d="M${PLOT.left} ${at(place(tick))}H${PLOT.right}" stroke="#ddd"/>`),
    ...ticks.map((tick) => text(PLOT.left - 6, place(tick) + 4, figure(tick), 'text-anchor="end"')),
    ...xLabels(chart, positions),
    text((PLOT.left + PLOT.right) / 2, HEIGHT - 16, chart.xLabel),
    text(-(PLOT.top + PLOT.bottom) / 2, 16, chart.yLabel, 'text-anchor="middle" transform="rotate(-90)"'),
    ...drawings,
    '</svg>\n',
  ].join('\n');
}
