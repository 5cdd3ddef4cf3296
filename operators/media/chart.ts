// Draws a line chart as SVG.
import { escapeXml } from 'freshet/formats';
import { timeAxis, utcText, valueAxis } from './axes.js';

export interface Chart {
  title: string;
  series: { name: string; points: [time: number, value: number][] }[];
}

type Point = [number, number];

const WIDTH = 800;
const HEIGHT = 600;
const LEFT = 90;
const RIGHT = WIDTH - 45;
const TOP = 50;
const LEGEND = { columns: 2, maxRows: 10, rowHeight: 18, maxChars: 44 };
/** A line with more points than this has no dots. */
const MAX_DOTS = 40;
/** The start of the year 10000. */
const MAX_TIME = Date.UTC(10_000, 0);
const COLOURS = ['#1c64b4', '#e07000', '#1a9150', '#cf2f3a', '#8450b8', '#8a5a3c', '#d860b0', '#0fa3b1'];
const DASHES = ['none', '7 3', '2 3'];

/** Shortens in the middle, since sensors' names tend to differ at their ends. */
function shorten(text: string, maxChars: number): string {
  if (text.length <= maxChars) return text;
  return `${text.slice(0, maxChars / 2 - 1)}…${text.slice(-maxChars / 2)}`;
}

function text(x: number, y: number, content: string, style = ''): string {
  return `<text x="${x}" y="${y}" ${style}>${escapeXml(content)}</text>`;
}

const tenths = (value: number): number => Math.round(value * 10) / 10;
const colourOf = (index: number): string => COLOURS[index % COLOURS.length]!;

function strokeOf(index: number): string {
  const dash = DASHES[Math.floor(index / COLOURS.length) % DASHES.length]!;
  return `fill="none" stroke="${colourOf(index)}" stroke-width="1.8" stroke-linejoin="round" stroke-dasharray="${dash}"`;
}

function drawable(points: Point[]): Point[] {
  return points
    .filter(([time, value]) => time >= 0 && time < MAX_TIME && Number.isFinite(value))
    .sort(([a], [b]) => a - b);
}

function extent(lines: Point[][], coordinate: 0 | 1): [min: number, max: number] {
  let [min, max] = [Infinity, -Infinity];
  for (const points of lines) {
    for (const point of points) {
      min = Math.min(min, point[coordinate]);
      max = Math.max(max, point[coordinate]);
    }
  }
  return [min, max];
}

function line(pixels: Point[], index: number): string {
  const path = `<polyline points="${pixels.join(' ')}" ${strokeOf(index)}/>`;
  if (pixels.length > MAX_DOTS) return path;
  const dots = pixels.map(([x, y]) => `<circle cx="${x}" cy="${y}" r="2.5"/>`);
  return `${path}<g fill="${colourOf(index)}">${dots.join('')}</g>`;
}

function plotArea(lines: Point[][], bottom: number): string[] {
  const middle = (LEFT + RIGHT) / 2;
  const centred = 'text-anchor="middle"';
  const frame = `<path d="M${LEFT} ${TOP}V${bottom}H${RIGHT}" fill="none" stroke="#444"/>`;
  const [first, last] = extent(lines, 0);
  if (first > last) return [frame, text(middle, (TOP + bottom) / 2, 'no data', centred)];

  const times = timeAxis(first, last);
  const values = valueAxis(...extent(lines, 1));
  const x = (time: number): number => tenths(LEFT + times.share(time) * (RIGHT - LEFT));
  const y = (value: number): number => tenths(bottom - values.share(value) * (bottom - TOP));
  const grid = [
    ...times.ticks.map(({ value }) => `M${x(value)} ${TOP}V${bottom + 4}`),
    ...values.ticks.map(({ value }) => `M${LEFT - 4} ${y(value)}H${RIGHT}`),
  ];
  const pixelsOf = (points: Point[]): Point[] => points.map(([time, value]) => [x(time), y(value)]);
  return [
    `<path d="${grid.join('')}" fill="none" stroke="#ddd"/>`,
    frame,
    ...times.ticks.map(({ value, label }) => text(x(value), bottom + 19, label, centred)),
    ...values.ticks.map(({ value, label }) =>
      text(LEFT - 8, tenths(y(value) + 4), label, 'text-anchor="end"'),
    ),
    text(middle, bottom + 39, `time (UTC), from ${utcText(first).slice(0, 19)}`, `${centred} fill="#666"`),
    ...lines.map((points, index) => line(pixelsOf(points), index)),
  ];
}

function legend(names: string[], top: number): string[] {
  const places = LEGEND.columns * LEGEND.maxRows;
  return names.slice(0, places).map((name, index) => {
    const x = 40 + (index % LEGEND.columns) * ((WIDTH - 60) / LEGEND.columns);
    const y = top + Math.floor(index / LEGEND.columns) * LEGEND.rowHeight;
    if (index === places - 1 && names.length > places)
      return text(x + 30, y, `and ${names.length - index} more`);
    return `<path d="M${x} ${y - 4}h24" ${strokeOf(index)}/>${text(x + 30, y, shorten(name, LEGEND.maxChars))}`;
  });
}

export function drawChart({ title, series }: Chart): string {
  const legendRows = Math.min(LEGEND.maxRows, Math.ceil(series.length / LEGEND.columns));
  const legendTop = HEIGHT - legendRows * LEGEND.rowHeight;
  const lines = series.map(({ points }) => drawable(points));
  const names = series.map(({ name }) => name);
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${HEIGHT}" viewBox="0 0 ${WIDTH} ${HEIGHT}" font-family="sans-serif" font-size="12" fill="#222">`,
    `<rect width="${WIDTH}" height="${HEIGHT}" fill="#fff"/>`,
    text(WIDTH / 2, 30, shorten(title, 70), 'text-anchor="middle" font-size="17"'),
    ...plotArea(lines, legendTop - 66),
    ...legend(names, legendTop),
    '</svg>\n',
  ].join('\n');
}
