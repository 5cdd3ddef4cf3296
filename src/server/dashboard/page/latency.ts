// End-to-end latency since the page was opened.
import type uPlot from 'uplot';
import type { Status } from '../../../protocol/status.js';
import { timeChart } from './chart.js';
import { byId, h, patch } from './dom.js';
import { clock, count, duration } from './format.js';
import { type Panel, section } from './panel.js';

const KEPT_MS = 10 * 60_000;
/** A longer silence breaks the line. */
const GAP_MS = 90_000;

let points: { time: number; p50: number | null; p99: number | null }[] = [];
let changes: number[] = [];
let hovered: number | undefined;
let chart: uPlot | undefined;

export function recordLatency({ time, recentLatency: { p50, p99 }, events }: Status): void {
  points = points.filter((point) => point.time > time - KEPT_MS && point.time < time);
  const last = points.at(-1);
  if (last && time - last.time > GAP_MS) points.push({ time: last.time + 1, p50: null, p99: null });
  points.push({ time, p50, p99 });
  changes = events.filter(({ kind }) => kind !== 'warning').map((event) => event.time);
}

export const latency: Panel = {
  element: section(
    'section.card.half',
    'End-to-end latency',
    h('p.aside.keys', { id: 'latency-legend' }),
    h('div.chart', { id: 'latency-chart', 'aria-hidden': 'true' }),
    h('p.note', { id: 'latency-note' }),
  ),
  show: showLatency,
};

function showLatency({ latency }: Status): void {
  chart ??= timeChart(byId('latency-chart'), {
    colours: ['--queue', '--accent'],
    label: duration,
    fromZero: true,
    marks: () => changes,
    onHover(index) {
      hovered = index;
      showLegend();
    },
  });
  chart.setData([points.map(({ time }) => time), points.map(({ p99 }) => p99), points.map(({ p50 }) => p50)]);
  showLegend();
  patch(
    byId('latency-note'),
    latency.count === 0
      ? 'No result has reached a sink yet.'
      : `Over all ${count(latency.count)} results: median ${duration(latency.p50)}, ` +
          `p99 ${duration(latency.p99)}, worst ${duration(latency.max)}.`,
  );
}

function showLegend(): void {
  const point = points.at(hovered ?? -1);
  if (!point) return;
  patch(
    byId('latency-legend'),
    h('span', {}, hovered !== undefined && clock(point.time)),
    h('span.key.work', {}, `median ${duration(point.p50)}`),
    h('span.key.queue', {}, `p99 ${duration(point.p99)}`),
  );
}
