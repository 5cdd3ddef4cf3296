// The head of a step's view: what the step is, and how it is doing.
import { param } from './address.js';
import { h, patch } from './dom.js';
import { plural } from './format.js';
import type { Panel } from './panel.js';

const element = h('section.card');

export const stepSummary: Panel = {
  element,
  show(status) {
    const step = param('step');
    const tasks = status.tasks.filter(({ operator }) => operator === step);
    const about = tasks[0] ? `${tasks[0].kind} · ${plural(tasks.length, 'task')}` : 'There is no such step.';
    patch(element, h('header', {}, h('h2', {}, step), h('span.faint', {}, about)));
  },
};
