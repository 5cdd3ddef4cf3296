// Charts of rates, latency, backlog and resources, from the server's history.
import type { HistoryPoint } from '../../../protocol/history.js';
import { type Drawing, timeChart } from './time-chart.js';
import { h, patch } from './dom.js';
import { count, duration, moment, percent, rate, size } from './format.js';
import type { Excerpt, HistoryFeed } from './history-feed.js';
import { picked, recent } from './history-range.js';
import { type Panel, section } from './panel.js';
import { toneOf } from './timeline.js';

const MIB = 2 ** 20;
const MIN_SPAN_MS = 30_000;
const COLOURS = { work: '--accent', queue: '--queue', log: '--log', link: '--link', others: '--strong-line' };
const MARK_COLOURS = { '': '--faint', info: '--link', good: '--good', warn: '--warn', bad: '--bad' };
const darkMode = matchMedia('(prefers-color-scheme: dark)');

interface Line {
  name: string;
  key: keyof typeof COLOURS;
  of: (point: HistoryPoint) => number | null;
}

interface Chart {
  id: string;
  title: string;
  label: (value: number) => string;
  least: number;
  lines: Line[];
  /** The figure whose highest value is named below the chart. */
  peak: Omit<Line, 'key'>;
}

/** In a point of one second, the peak is the rate itself. */
const coarse = (point: HistoryPoint, value: number | null): number | null =>
  point.spanMs > 1_000 ? value : null;

const RATES: Chart = {
  id: 'rates',
  title: 'Rates',
  label: rate,
  least: 1,
  lines: [
    { name: 'results', key: 'work', of: (point) => point.outputRate },
    { name: 'input', key: 'queue', of: (point) => point.inputRate },
    { name: 'peak input', key: 'others', of: (point) => coarse(point, point.peakInputRate) },
  ],
  peak: { name: 'input', of: (point) => point.peakInputRate },
};

const LATENCY: Chart = {
  id: 'latency',
  title: 'End-to-end latency',
  label: duration,
  least: 1,
  lines: [
    { name: 'median', key: 'work', of: ({ latency }) => latency.p50 },
    { name: 'p99', key: 'queue', of: ({ latency }) => latency.p99 },
    { name: 'slowest', key: 'others', of: (point) => coarse(point, point.latency.max) },
  ],
  peak: { name: 'latency', of: ({ latency }) => latency.max },
};

const RESOURCES: Chart = {
  id: 'resources',
  title: 'The busiest node',
  label: (value) => percent(value / 100),
  least: 100,
  lines: [
    { name: 'own CPU', key: 'work', of: (point) => point.cpu },
    { name: 'all CPU', key: 'others', of: (point) => point.hostCpu },
    { name: 'all RAM', key: 'link', of: (point) => point.hostRam },
  ],
  peak: { name: 'own CPU', of: (point) => point.cpu },
};

const ofOne = (title: string, label: Chart['label'], least: number, line: Line): Chart => {
  return { id: line.name, title, label, least, lines: [line], peak: line };
};

export const recentLatency = chartPanel(LATENCY, recent);

export const historyCharts = [
  RATES,
  LATENCY,
  ofOne('Backlog', count, 4, { name: 'backlog', key: 'log', of: (point) => point.backlog }),
  ofOne('Rejected', rate, 1, { name: 'rejections', key: 'queue', of: (point) => point.rejectedRate }),
  RESOURCES,
  ofOne('Memory of all nodes', (mib) => size(mib * MIB), 1, {
    name: 'memory',
    key: 'link',
    of: (point) => point.rssBytes / MIB,
  }),
].map((chart) => chartPanel(chart, picked));

function chartPanel(chart: Chart, feed: HistoryFeed): Panel {
  const { id, title, label, least, lines } = chart;
  const [legend, note] = [h('p.aside.keys'), h('p.note')];
  const plot = h('div.chart', { 'aria-hidden': 'true' }) as HTMLElement;
  const element = Object.assign(section('section.card.half', title, legend, plot, note), { id });
  let draw: ((drawing: Drawing) => void) | undefined;
  let shown: { excerpt: Excerpt | undefined; isDark: boolean; drawing: Drawing; now: number } | undefined;
  let hovered: number | undefined;

  /** Each line's latest value, up to the pointer. A slow sensor's latency thus stays until the next. */
  function showLegend(): void {
    if (!shown) return;
    const { drawing, now } = shown;
    const time = drawing.times[hovered ?? -1];
    const keys = lines.map(({ name, key }, i) => {
      const value = drawing.lines[i]!.findLast(
        (each, at) => at <= (hovered ?? at) && typeof each === 'number',
      );
      return typeof value === 'number' && h('span.key', { class: key }, `${name} ${label(value)}`);
    });
    patch(legend, time !== undefined && h('span', {}, moment(time, now)), keys);
  }

  function onHover(index: number | undefined): void {
    hovered = index;
    showLegend();
  }

  return {
    element,
    show({ time: now }) {
      const [excerpt, isDark] = [feed.get(now), darkMode.matches];
      if (shown && shown.excerpt === excerpt && shown.isDark === isDark) return;
      shown = {
        excerpt,
        isDark,
        now,
        drawing: drawingOf(lines, excerpt ?? { points: [], events: [], from: now, to: now }),
      };
      draw ??= timeChart(plot, { colours: lines.map(({ key }) => COLOURS[key]), label, least, onHover });
      draw(shown.drawing);
      showLegend();
      patch(note, excerpt ? describePeak(chart, excerpt.points, now) : 'Loading…');
    },
  };
}

/** The chart begins with the first thing that there is to show. A time in which nothing ran breaks the lines. */
function drawingOf(lines: Line[], { points, events, from, to }: Omit<Excerpt, 'omittedEvents'>): Drawing {
  const columns = points.flatMap((point, i): { time: number; point?: HistoryPoint }[] => {
    const [column, end] = [{ time: point.time, point }, point.time + point.spanMs];
    return (points[i + 1]?.time ?? end) > end ? [column, { time: end }] : [column];
  });
  const first = Math.min(points[0]?.time ?? from, events[0]?.time ?? to);
  return {
    span: [Math.min(first, to - MIN_SPAN_MS), to],
    times: columns.map(({ time }) => time),
    lines: lines.map(({ of }) => columns.map(({ point }) => (point ? (of(point) ?? undefined) : null))),
    marks: events.flatMap((event) =>
      event.kind === 'warning' ? [] : { time: event.time, colour: MARK_COLOURS[toneOf(event)] },
    ),
  };
}

function describePeak({ peak: { name, of }, label }: Chart, points: HistoryPoint[], now: number): string {
  if (points.length === 0) return 'Nothing ran in this time.';
  const highest = points.reduce((most, point) => ((of(point) ?? 0) > (of(most) ?? 0) ? point : most));
  const value = of(highest);
  if (value === null) return 'No result reached a sink in this time.';
  return value === 0
    ? `No ${name} in this time.`
    : `Highest ${name}: ${label(value)}, at ${moment(highest.time, now)}.`;
}
