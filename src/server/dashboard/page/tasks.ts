// The table of tasks, with its filter.
import type { TaskStatus } from '../../../protocol/status.js';
import { hrefToStep, param, searchBox } from './address.js';
import { type Child, h, patch } from './dom.js';
import { count, duration, percent, rate } from './format.js';
import { SATURATED } from './graph.js';
import { type Panel, scroller, section } from './panel.js';

const NAMES = ['Task', 'Node', 'Implementation'];
const FIGURES = 'In Out Busy Queued Wait Work Received Filtered Rejected Dropped Keys'.split(' ');
const NOT_CHECKPOINTED =
  'Not checkpointed: a volatile operator or your own function holds values there. A crash or a move loses them.';

const filter = searchBox('tasks', 'Filter by task, node or implementation', 'Filter');

export const tasks = taskTable(h('div.aside', {}, filter), ({ id, node, implementation }) => {
  const text = `${id} ${node ?? ''} ${implementation}`.toLowerCase();
  return param('tasks')
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
});

export const tasksOfStep = taskTable(null, ({ operator }) => operator === param('step'));

function taskTable(controls: Child, isShown: (task: TaskStatus) => boolean): Panel {
  const head = h(
    'tr',
    {},
    NAMES.map((name) => h('th', {}, name)),
    FIGURES.map((name) => h('th.number', {}, name)),
  );
  const body = h('tbody', { id: 'tasks' });
  const table = scroller('div.table', 'Tasks', h('table', {}, h('thead', {}, head), body));
  const note = h('p.note', {}, NOT_CHECKPOINTED);
  return {
    element: section('section.card', 'Tasks', controls, table, note),
    show({ tasks }) {
      const shown = tasks.filter(isShown);
      const why = tasks.length > 0 ? 'No task matches.' : 'No task is running.';
      patch(
        body,
        shown.length > 0
          ? shown.map(row)
          : h('tr', {}, h('td.empty', { colspan: head.children.length }, why)),
      );
      note.toggleAttribute('hidden', !shown.some(({ outOfTurn }) => outOfTurn));
    },
  };
}

function row(task: TaskStatus): Element {
  const others = task.alternatives.filter((name) => name !== task.implementation);
  const drops = Object.entries(task.drops).map(([reason, times]) => `${count(times)} ${reason}`);
  const forgotten = [
    task.evicted > 0 && `${count(task.evicted)} evicted`,
    task.expired > 0 && `${count(task.expired)} expired`,
  ];
  return h(
    'tr',
    {},
    h(
      'th',
      { scope: 'row' },
      h('a', { href: hrefToStep(task.operator) }, task.id),
      task.outOfTurn && h('span.badge.warn', {}, 'not checkpointed'),
    ),
    h('td', {}, task.node ?? h('span.badge.bad', {}, 'no node')),
    h('td', {}, task.implementation, others.length > 0 && h('small', {}, `or ${others.join(', ')}`)),
    figure(task.inputRate, rate),
    figure(task.outputRate, rate),
    figure(task.busy, percent, { alarming: task.busy >= SATURATED }),
    figure(task.queued, count),
    figure(task.waitMs, duration),
    figure(task.serviceMs, duration),
    figure(task.received, count),
    figure(task.filtered, count),
    figure(task.failed, count, { alarming: task.failed > 0 }),
    figure(task.dropped, count, { note: drops.join(', ') }),
    figure(task.keys, count, { note: forgotten.filter(Boolean).join(', ') }),
  );
}

function figure(
  value: number,
  format: (value: number) => string,
  { alarming = false, note = '' } = {},
): Element {
  const tone = alarming ? 'alarming' : value === 0 && 'faint';
  return h('td.number', { class: tone }, format(value), note && h('small', {}, note));
}
