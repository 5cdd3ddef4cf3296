// The head of a step's view: what the step is, how it is doing, and its neighbours.
import type { Status, TaskStatus } from '../../../protocol/status.js';
import { hrefToStep, param } from './address.js';
import { type Child, h, patch } from './dom.js';
import { age, plural } from './format.js';
import type { Panel } from './panel.js';
import { markOf } from './trouble.js';

const element = h('section.card', { id: 'step' });

export const stepSummary: Panel = { element, show };

function show(status: Status): void {
  const step = param('step');
  const tasks = status.tasks.filter(({ operator }) => operator === step);
  const title = h('h2.clip', {}, step);
  if (!tasks[0])
    return patch(element, h('header', {}, title), h('p.faint', {}, 'No step of this name is running.'));

  const { label, tone } = markOf(status, tasks) ?? { label: 'running', tone: 'good' };
  const { kind, part, windowMs } = tasks[0];
  const facts = [
    kind,
    part !== kind && part,
    windowMs && `windows of ${age(windowMs)}`,
    plural(tasks.length, 'task'),
  ];
  patch(
    element,
    h(
      'header',
      {},
      title,
      h('span.state', { class: tone }, label),
      h('span.faint', {}, facts.filter(Boolean).join(' · ')),
    ),
    h(
      'p.neighbours',
      {},
      neighbours('From', status, tasks, 'to', 'from'),
      neighbours('To', status, tasks, 'from', 'to'),
    ),
  );
}

type End = 'from' | 'to';

function neighbours(label: string, { edges, tasks }: Status, own: TaskStatus[], near: End, far: End): Child {
  const ownIds = new Set(own.map(({ id }) => id));
  const ids = new Set(edges.flatMap((edge) => (ownIds.has(edge[near]) ? edge[far] : [])));
  const steps = new Set(tasks.flatMap(({ id, operator }) => (ids.has(id) ? operator : [])));
  const links = [...steps].map((step, index) => [
    index > 0 && ', ',
    h('a', { href: hrefToStep(step) }, step),
  ]);
  return steps.size > 0 && h('span', {}, h('span.faint', {}, `${label} `), links);
}
