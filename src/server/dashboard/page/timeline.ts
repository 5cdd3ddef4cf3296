// What has happened, newest first. A decision has its figures, and what was predicted beside what was measured.
import type { Decision, Effect, Unit } from '../../../protocol/decision.js';
import type { Status, TimelineEvent } from '../../../protocol/status.js';
import { type Child, h, patch } from './dom.js';
import { duration, moment, percent, plural, rate, size } from './format.js';
import { awaitsOutcome, type Excerpt, type HistoryFeed } from './history-feed.js';
import { hrefToMoment, picked, recent } from './history-range.js';
import { type Panel, scroller, section } from './panel.js';

const MAX_ENTRIES = 200;
const TONES = {
  deploy: '',
  node: '',
  move: 'info',
  rescale: 'info',
  switch: 'info',
  warning: 'warn',
  failure: 'bad',
  health: 'warn',
} as const;
const FORMATS: Record<Unit, (value: number) => string> = {
  ms: duration,
  perSecond: rate,
  share: percent,
  bytes: size,
};
const METRICS: Record<Effect['metric'], [name: string, unit: Unit]> = {
  latency: ['Median latency of', 'ms'],
  serviceTime: ['Time for a tuple in', 'ms'],
  output: ['Output for a tuple of', 'bytes'],
  load: ['Load on', 'share'],
};

/** The last minutes, and whatever the run remembers from before them. */
export const recentEvents = timeline('section.card.half', recent, ({ from, events }, status) => [
  ...status.events.filter(({ time }) => time < from),
  ...events,
]);
export const pickedEvents = timeline('section.card.whole', picked, ({ events }) => events);

export function toneOf({ kind, message }: TimelineEvent): '' | 'info' | 'good' | 'warn' | 'bad' {
  if (kind === 'node' && message.includes(' is down')) return 'bad';
  if (kind === 'health' && message.startsWith('failing')) return 'bad';
  return kind === 'health' && message.startsWith('resolved') ? 'good' : TONES[kind];
}

function timeline(
  spec: string,
  feed: HistoryFeed,
  eventsIn: (excerpt: Excerpt, status: Status) => TimelineEvent[],
): Panel {
  const list = Object.assign(scroller('div', 'Timeline'), { id: 'timeline' });
  let shown: Excerpt | undefined;
  return {
    element: section(spec, 'Timeline', null, list),
    show(status) {
      const excerpt = feed.get(status.time);
      if (!excerpt || excerpt === shown) return;
      shown = excerpt;
      const events = eventsIn(excerpt, status);
      const entries = events.slice(-MAX_ENTRIES).map((event) => entry(event, status.time));
      const omitted = events.length - entries.length + excerpt.omittedEvents;
      patch(
        list,
        entries.length > 0
          ? h('ol.entries', {}, entries.reverse())
          : h('p.empty', {}, 'Switches, moves and failures are listed here, with their reasons.'),
        omitted > 0 && h('p.empty', {}, `To see ${plural(omitted, 'earlier event')}, pick an earlier range.`),
      );
    },
  };
}

function entry(event: TimelineEvent, now: number): Element {
  const { time, kind, message, decision } = event;
  const stamp = h('time', { datetime: new Date(time).toISOString() }, moment(time, now));
  return h(
    'li.event',
    {},
    h('a.faint', { href: hrefToMoment(time, now) }, stamp),
    h('span.badge', { class: toneOf(event) }, kind),
    h('div', {}, h('p', {}, message), decision && explanation(decision, awaitsOutcome(event, now))),
  );
}

function explanation({ figures, effects }: Decision, isMeasuring: boolean): Child {
  const row = ({ metric, subject, before, predicted, measured }: Effect): Element => {
    const [name, unit] = METRICS[metric];
    const format = FORMATS[unit];
    const outcome =
      typeof measured === 'number' ? format(measured) : isMeasuring ? 'measuring…' : 'not measured';
    const cells = [format(before), format(predicted), outcome].map((text) => h('td.number', {}, text));
    return h('tr', {}, h('th', { scope: 'row' }, `${name} ${subject}`), cells);
  };
  const heads = ['Before', 'Predicted', 'Measured'].map((text) => h('th.number', { scope: 'col' }, text));
  return [
    h(
      'ul.grounds',
      {},
      figures.map(({ name, value, unit }) => h('li', {}, `${name} `, h('strong', {}, FORMATS[unit](value)))),
    ),
    effects.length > 0 &&
      h('table.effects', {}, h('thead', {}, h('tr', {}, h('td'), heads)), h('tbody', {}, effects.map(row))),
  ];
}
