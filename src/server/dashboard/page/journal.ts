// What has happened: the timeline, and the payloads that were rejected. Both are newest first.
import type { Status } from '../../../protocol/status.js';
import { byId, h, patch } from './dom.js';
import { moment, payload } from './format.js';
import { type Panel, scroller, section } from './panel.js';

const EVENT_TONES = {
  deploy: '',
  node: '',
  move: 'info',
  rescale: 'info',
  switch: 'info',
  warning: 'warn',
  failure: 'bad',
  health: 'warn',
};

export const timeline: Panel = {
  element: frame('section.card.half', 'timeline', 'Timeline'),
  show: showTimeline,
};
export const rejected: Panel = {
  element: frame('section.card', 'rejected', 'Rejected input'),
  show: showRejected,
};

function frame(spec: string, id: string, title: string): Element {
  return section(spec, title, null, Object.assign(scroller('div', title), { id }));
}

function showTimeline({ events, time: now }: Status): void {
  const entries = events.map(({ time, kind, message }) =>
    h(
      'li',
      {},
      stamp(time, now),
      h('span.badge', { class: toneOf(kind, message) }, kind),
      h('span', {}, message),
    ),
  );
  show('timeline', entries, 'Switches, moves and failures will be listed here, with their reasons.');
}

function showRejected({ rejected, time: now }: Status): void {
  const entries = rejected.map((sample) =>
    h(
      'li',
      {},
      stamp(sample.time, now),
      h(
        'div',
        {},
        h('p', {}, sample.reason),
        h('p.faint', {}, [sample.step, sample.topic].filter(Boolean).join(' · ')),
        sample.payload && h('code', {}, payload(sample.payload)),
      ),
    ),
  );
  show(
    'rejected',
    entries,
    'Nothing has been rejected. Input that cannot be used will be listed here, with the cause.',
  );
}

function show(id: string, entries: Element[], whenEmpty: string): void {
  patch(byId(id), entries.length > 0 ? h('ol.entries', {}, entries.reverse()) : h('p.empty', {}, whenEmpty));
}

function stamp(time: number, now: number): Element {
  return h('time.faint', { datetime: new Date(time).toISOString() }, moment(time, now));
}

function toneOf(kind: keyof typeof EVENT_TONES, message: string): string {
  if (kind === 'node' && message.includes(' is down')) return 'bad';
  if (kind === 'health' && message.startsWith('failing')) return 'bad';
  return kind === 'health' && message.startsWith('resolved') ? 'good' : EVENT_TONES[kind];
}
