// A card for each sink: a line for each key if its results hold numbers, and the latest results as text.
import type { FromNodes } from '../../../coordinator/tap-queries.js';
import type { SinkStatus } from '../../../protocol/status.js';
import type { ResultLines } from '../../../protocol/taps.js';
import type { JobStatus } from '../../job/status.js';
import { hrefToStep, param, picker, searchBox } from './address.js';
import { Polled } from './api.js';
import { type Child, h, patch } from './dom.js';
import { duration, plural, withUnit } from './format.js';
import { caveatOf } from './from-nodes.js';
import { LineChart } from './line-chart.js';
import { type Panel, section } from './panel.js';
import { markOfStep } from './trouble.js';

const POLL_MS = 1_500;

class Card {
  readonly element: Element;
  private readonly polled = new Polled<FromNodes<ResultLines>>(POLL_MS);
  private readonly measures: ReturnType<typeof picker>;
  private readonly about = h('span.grow');
  private readonly chart = new LineChart();
  private readonly rest = h('div.texts');
  private readonly summary = h('p.note');
  private answer: FromNodes<ResultLines> | undefined;

  constructor(private readonly id: string) {
    this.measures = picker(`measure.${id}`, `What to chart for ${id}`);
    const title = h('h3.clip', {}, h('a', { href: hrefToStep(id) }, id));
    const header = h('header', {}, title, this.about, this.measures.element);
    this.element = h('article.card', {}, header, this.chart.element, this.rest, this.summary);
  }

  show({ latency, latest, health }: SinkStatus, status: JobStatus): void {
    const mark = markOfStep(status, this.id);
    const search = param('results');
    const query = { measure: param(`measure.${this.id}`) || undefined, search };
    const { value, error } = this.polled.get(`api/results/${this.id}`, query);
    const {
      measures = [],
      measure = '',
      lines = [],
      hasMoreKeys,
    } = (this.answer = value ?? this.answer) ?? {};
    this.element.querySelector('h3 a')!.setAttribute('href', hrefToStep(this.id));
    this.measures.choose(measures, measure);
    patch(
      this.about,
      mark && h('span.state', { class: mark.tone }, mark.label),
      measures.length === 1 && h('span.faint', {}, ` ${measure}`),
    );
    this.chart.show(lines.map((line) => ({ ...line, name: line.key || measure })));

    const texts = latest.slice(lines.length > 0 ? -1 : -5).reverse();
    const isEmpty = lines.length + texts.length + health.problems.length === 0;
    patch(
      this.rest,
      health.problems.map(({ message }) => h('p.alarming', {}, message)),
      hasMoreKeys && h('p.faint', {}, 'There are more keys: search to draw others.'),
      search && lines.length === 0 && h('p.faint', {}, 'Waiting for a number with such a key.'),
      texts.map(describe),
      isEmpty && h('p.empty', {}, 'No results yet.'),
      // The page's header says so if the server is gone.
      error?.code !== 0 && caveatOf({ value, error }),
    );
    patch(
      this.summary,
      latency.count > 0 &&
        `${plural(latency.count, 'result')} · median ${duration(latency.p50)} · p99 ${duration(latency.p99)}`,
    );
  }
}

/** An alert in words, and any other result as JSON. */
function describe(result: unknown): Child {
  const { alertId, key, state, reading } = Object(result) as Record<string, unknown>;
  if (alertId === undefined || typeof key !== 'string' || typeof state !== 'string')
    return h('code.clip', {}, typeof result === 'string' ? result : JSON.stringify(result));
  const { value, unit } = Object(reading) as { value?: unknown; unit?: string };
  const measured = typeof value === 'number' ? `, ${withUnit(value, unit)}` : '';
  return h('p.event', {}, h('strong', {}, key.replaceAll('\0', '/')), `: ${state}${measured}`);
}

const cards = new Map<string, Card>();
const container = h('div.cards', { id: 'results' });

export const results: Panel = {
  element: section(
    'section',
    'Latest results',
    h('div.aside', {}, searchBox('results', 'Search keys to draw', 'Search keys')),
    container,
  ),
  show(status) {
    const { sinks } = status;
    for (const [id, { element }] of cards) if (!sinks.some((sink) => sink.id === id)) element.remove();
    for (const sink of sinks) {
      const card = cards.get(sink.id) ?? new Card(sink.id);
      cards.set(sink.id, card);
      if (!card.element.isConnected) container.append(card.element);
      card.show(sink, status);
    }
  },
};
