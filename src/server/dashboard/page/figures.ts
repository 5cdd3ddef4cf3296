// The main figures, in a row.
import type { Status, TaskStatus } from '../../../protocol/status.js';
import { h, patch } from './dom.js';
import { count, duration, rate } from './format.js';
import type { Panel } from './panel.js';
import { sum } from './sums.js';

const element = h('dl.card', { id: 'figures' });

export const figures: Panel = { element, show };

function show(status: Status): void {
  const { tasks, nodes, logs, recentLatency, lastLatency } = status;
  const total = (kind: TaskStatus['kind'], field: 'inputRate' | 'outputRate' | 'received' | 'sent'): number =>
    sum(tasks.filter((task) => task.kind === kind).map((task) => task[field]));
  const up = nodes.filter(({ state }) => state === 'up').length;
  const failed = sum(tasks.map((task) => task.failed));
  const isPast = recentLatency.count === 0 && lastLatency.count > 0;

  patch(
    element,
    figure('Input', rate(total('source', 'inputRate')), `${count(total('source', 'received'))} in all`),
    figure('Results', rate(total('sink', 'outputRate')), `${count(total('sink', 'sent'))} in all`),
    figure(
      'Median latency',
      duration(lastLatency.p50),
      `p99 ${duration(lastLatency.p99)}${isPast ? ', when last seen' : ''}`,
    ),
    figure('Backlog', count(sum(logs.map(({ backlog }) => backlog))), 'unread in logs'),
    figure(
      'Rejected',
      count(failed),
      `${count(sum(tasks.map(({ dropped }) => dropped)))} dropped`,
      failed > 0,
    ),
    figure('Nodes up', `${up} of ${nodes.length}`, `${count(tasks.length)} tasks`, up < nodes.length),
  );
}

function figure(name: string, value: string, note: string, alarming = false): Element {
  return h(
    'div',
    {},
    h('dt', {}, name),
    h('dd.value', { class: alarming && 'alarming' }, value),
    h('dd.faint', {}, note),
  );
}
