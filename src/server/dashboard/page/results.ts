// A card for each sink: a chart if its results hold numbers, and the latest as text.
import type uPlot from 'uplot';
import type { SinkStatus, Status } from '../../../protocol/status.js';
import { timeChart } from './chart.js';
import { byId, choose, h, patch } from './dom.js';
import { duration, plural, quantity } from './format.js';
import { type Panel, section } from './panel.js';
import { type Point, Samples } from './samples.js';

class Card {
  readonly samples = new Samples();
  readonly element: Element;
  private readonly select = h('select', { hidden: '' }) as HTMLSelectElement;
  private readonly summary = h('p.note');
  private readonly reading = h('p.reading.clip');
  private readonly plot = h('div.chart.small', { hidden: '', 'aria-hidden': 'true' }) as HTMLElement;
  private readonly texts = h('div.texts');
  private chart: uPlot | undefined;
  private name = '';
  private points: Point[] = [];
  private dotted = false;
  private hovered: number | undefined;

  constructor(id: string) {
    this.select.setAttribute('aria-label', `What to chart for ${id}`);
    const header = h('header', {}, h('h3.clip', {}, id), this.select);
    this.element = h('article.card', {}, header, this.reading, this.plot, this.texts, this.summary);
  }

  show({ latency, latest }: SinkStatus): void {
    const names = [...this.samples.series.keys()];
    this.name = choose(this.select, names.toSorted(), names[0] ?? '');
    const all = this.samples.series.get(this.name) ?? [];
    // A line through the values of different sensors, or the sizes of unrelated results, would mean nothing.
    this.dotted = this.name === 'bytes' || all.some(({ sensor }) => sensor !== all[0]!.sensor);
    this.points = this.dotted ? all : all.filter(({ time }, index) => time !== all[index + 1]?.time);
    const charted = this.points.length > 0;
    this.plot.hidden = !charted;
    if (charted) this.showChart();

    const shown = latest
      .slice(charted ? -1 : -5)
      .reverse()
      .map(asText);
    patch(
      this.texts,
      shown.map((text) => h('code.clip', { title: text }, text)),
      shown.length === 0 && h('p.empty', {}, 'No results yet.'),
    );
    patch(
      this.summary,
      latency.count > 0 &&
        `${plural(latency.count, 'result')} · median ${duration(latency.p50)} · p99 ${duration(latency.p99)}`,
    );
  }

  private showChart(): void {
    this.chart ??= timeChart(this.plot, {
      colours: ['--accent'],
      label: quantity,
      dotted: () => this.dotted,
      onHover: (index) => {
        this.hovered = index;
        this.showReading();
      },
    });
    this.chart.setData([this.points.map(({ time }) => time), this.points.map(({ value }) => value)]);
    this.showReading();
  }

  private showReading(): void {
    const point = this.points.at(this.hovered ?? -1);
    if (!point) return;
    const about = [this.name !== 'value' && this.name, point.sensor].filter(Boolean).join(' · ');
    patch(this.reading, h('strong', {}, quantity(point.value)), about);
  }
}

const cards = new Map<string, Card>();

function cardOf(id: string): Card {
  if (!cards.has(id)) cards.set(id, new Card(id));
  return cards.get(id)!;
}

export function recordResults({ sinks, time }: Status): void {
  for (const { id, latest } of sinks) cardOf(id).samples.add(latest, time);
}

export const results: Panel = {
  element: section(
    'section',
    'Latest results',
    h('p.aside', {}, 'A sample, since this page was opened'),
    h('div.cards', { id: 'results' }),
  ),
  show: showResults,
};

function showResults({ sinks }: Status): void {
  for (const [id, { element }] of cards) if (!sinks.some((sink) => sink.id === id)) element.remove();
  for (const sink of sinks) {
    const card = cardOf(sink.id);
    if (!card.element.isConnected) byId('results').append(card.element);
    card.show(sink);
  }
}

function asText(result: unknown): string {
  return typeof result === 'string' ? result : JSON.stringify(result);
}
