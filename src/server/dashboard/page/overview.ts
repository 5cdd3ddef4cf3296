// The top of the page: what is running, whether all is well, and the main figures.
import type { Status, TaskStatus } from '../../../protocol/status.js';
import { byId, type Child, h, patch } from './dom.js';
import { sum } from './sums.js';
import { age, clock, count, duration, rate } from './format.js';
import { whyNotReady, whyUnhealthy } from './readiness.js';

export function showOverview(status: Status): void {
  const { tasks, nodes, logs, recentLatency } = status;
  const total = (kind: TaskStatus['kind'], field: 'inputRate' | 'outputRate' | 'received' | 'sent'): number =>
    sum(tasks.filter((task) => task.kind === kind).map((task) => task[field]));
  const up = nodes.filter(({ state }) => state === 'up').length;
  const failed = sum(tasks.map((task) => task.failed));

  patch(byId('name'), status.topology);
  byId('simulated').hidden = !status.simulated;
  patch(byId('about'), tasks.length > 0 && `${status.broker} · up ${age(status.time - status.startedAt)}`);
  patch(
    byId('figures'),
    figure('Input', rate(total('source', 'inputRate')), `${count(total('source', 'received'))} in all`),
    figure('Results', rate(total('sink', 'outputRate')), `${count(total('sink', 'sent'))} in all`),
    figure('Median latency', duration(recentLatency.p50), `p99 ${duration(recentLatency.p99)}`),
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

export function showCondition(
  status: Status | undefined,
  { lost, paused }: { lost: boolean; paused: boolean },
): void {
  const show = (state: string, tone: string, ...notice: Child[]): void => {
    document.title = [status?.topology, state !== 'Running' && state, 'Freshet'].filter(Boolean).join(' · ');
    patch(byId('state'), h('span.state', { class: tone }, state));
    patch(byId('notice'), notice.length > 0 && h('div.notice', { class: tone }, notice));
  };
  document.body.classList.toggle('lost', lost);

  if (paused) show('Page paused', '');
  else if (lost) {
    const since = status ? `What you see is from ${clock(status.time)}. ` : '';
    const advice = `${since}This page will carry on when the run answers again.`;
    show('No contact', 'bad', h('strong', {}, 'The run has ended, or cannot be reached. '), advice);
  } else if (!status) show('Connecting', '');
  else if (status.health.state === 'failing')
    show('Failing', 'bad', h('strong', {}, 'Failing: '), `${whyUnhealthy(status)}.`);
  else if (!status.ready)
    show('Not ready', 'warn', h('strong', {}, 'Not ready: '), `${whyNotReady(status)}.`);
  else if (status.health.state === 'degraded')
    show('Degraded', 'warn', h('strong', {}, 'Degraded: '), `${whyUnhealthy(status)}.`);
  else if (status.tasks.every(({ received }) => received === 0)) show('Running', 'good', howToBegin(status));
  else show('Running', 'good');
}

function howToBegin({ inputs, broker, simulated }: Status): Child {
  const heading = h('strong', {}, 'No input yet. ');
  if (simulated) return [heading, 'The simulated sensors are starting.'];
  if (inputs.length === 0) return [heading, 'Every task is running and waits for its sources.'];
  const topic = inputs[0]!.replace(/[+#]/g, 'demo');
  return [
    heading,
    ['Publish to ', h('code', {}, inputs.join(', ')), ' on ', h('code', {}, broker), '. '],
    "To send a file's lines:",
    h('pre', {}, `freshet feed FILE --broker ${quoted(broker)} --topic ${quoted(topic)}`),
    ['Or start the run again with ', h('code', {}, '--simulate'), '.'],
  ];
}

function quoted(word: string): string {
  return /^[\w/.:,-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
