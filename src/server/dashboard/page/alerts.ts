// The alerts that are open, by name and reading, newest first.
import type { Status } from '../../../protocol/status.js';
import type { ListedAlert, StepAlerts } from '../../http/alerts.js';
import { hrefToStep, param, searchBox } from './address.js';
import { Polled } from './api.js';
import { h, patch } from './dom.js';
import { age, count, moment, withUnit } from './format.js';
import { type Panel, scroller, section } from './panel.js';
import { alertsIn } from './trouble.js';

/** For each step. Past it, the search box finds the rest. */
const LIMIT = 500;
/** Tab stops at no more alerts than this. The search box reaches the others. */
const SEARCH_FROM = 12;

const polled = new Polled<{ steps: StepAlerts[] }>(1_500);
const search = searchBox('alerts', 'Find an alert by the start of its name', 'Name begins with');
const list = h('ol', { id: 'alerts' });
const note = h('p.note', { id: 'alerts-note' });
const element = section(
  'section.card.alerts',
  'Open alerts',
  h('div.aside', {}, search),
  scroller('div', 'Open alerts', list),
  note,
);

/** What each step last gave. An alert has not cleared just because its step cannot answer. */
const known = new Map<string, ListedAlert[]>();

export const allAlerts: Panel = { element, show: (status) => show(status, () => true) };
export const alertsOfStep: Panel = {
  element,
  show: (status) => show(status, (step) => step === param('step')),
};

function show({ tasks: all, time }: Status, isWanted: (step: string) => boolean): void {
  const tasks = all.filter(({ alerts, operator }) => alerts !== undefined && isWanted(operator));
  const prefix = param('alerts');
  const { value, error } = tasks.length > 0 ? polled.get('api/alerts', { limit: LIMIT, prefix }) : {};
  const steps = value?.steps.filter(({ step }) => isWanted(step)) ?? [];
  for (const { step, alerts, warning } of steps) if (!warning || alerts.length > 0) known.set(step, alerts);
  const open = steps
    .flatMap(({ step }) => (known.get(step) ?? []).map((alert) => ({ step, alert })))
    .sort((a, b) => b.alert.since - a.alert.since);

  const total = alertsIn(tasks);
  const notes = [
    steps.some(({ truncated }) => truncated) &&
      open.length < total &&
      `These are ${count(open.length)} of ${count(total)}. Search to find the others.`,
    value && prefix && open.length === 0 && 'No open alert has such a name.',
    error && `This list may be out of date: ${error.message}.`,
    ...steps.map(({ warning }) => warning && `This list may be incomplete or out of date: ${warning}.`),
  ].filter(Boolean);
  const isUnknown = tasks.some(({ node }) => node === null) && notes.length > 0;
  element.toggleAttribute('hidden', total + open.length === 0 && !isUnknown);
  search.hidden = total < SEARCH_FROM && !prefix && search !== document.activeElement;
  patch(
    list,
    open.map(({ step, alert }, index) => row(step, alert, time, index < SEARCH_FROM)),
  );
  patch(note, notes.join(' '));
}

function row(
  step: string,
  { key, node, kind, since, reading = {} }: ListedAlert,
  now: number,
  isTabStop: boolean,
): Element {
  const { name, value, unit, fields } = reading;
  const shown = value === undefined ? '' : withUnit(value, unit);
  const state = kind === 'silence' ? ['silent', shown && `last ${shown}`] : ['raised', shown];
  // A field that only repeats the key says nothing.
  const labels = Object.entries(fields ?? {}).flatMap(([field, text]) =>
    text === key ? [] : `${field} ${text}`,
  );
  return h(
    'li',
    {},
    h(
      'a',
      { href: hrefToStep(step, key), tabindex: !isTabStop && -1 },
      h('span.headline', {}, h('strong', {}, key || step), `: ${state.filter(Boolean).join(', ')}`),
      h(
        'span.faint',
        {},
        [...labels, name, node && `on ${node}`, `${kind} “${step}”`].filter(Boolean).join(' · '),
      ),
      h('span.faint', {}, `since ${moment(since, now)} (${age(now - since)})`),
    ),
  );
}
