// The table of tasks, with its filter.
import type { Status, TaskStatus } from '../../../protocol/status.js';
import { byId, h, patch } from './dom.js';
import { count, duration, percent, rate } from './format.js';
import { SATURATED } from './graph.js';

const NOT_CHECKPOINTED =
  'A volatile operator or your own function holds values here. A crash or a move loses them.';

export function showTasks({ tasks }: Status): void {
  const words = byId<HTMLInputElement>('task-filter').value.toLowerCase().split(/\s+/);
  const shown = tasks.filter(({ id, node, implementation }) =>
    words.every((word) => `${id} ${node ?? ''} ${implementation}`.toLowerCase().includes(word)),
  );
  const none = h(
    'tr',
    {},
    h('td.empty', { colspan: 14 }, tasks.length > 0 ? 'No task matches.' : 'No tasks yet.'),
  );
  patch(byId('tasks'), shown.length > 0 ? shown.map(row) : none);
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
      task.id,
      task.outOfTurn && h('span.badge.warn', { title: NOT_CHECKPOINTED }, 'not checkpointed'),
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
