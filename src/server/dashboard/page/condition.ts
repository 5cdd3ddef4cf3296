// The top of every view: what is running, and whether all is well.
import type { Status } from '../../../protocol/status.js';
import { byId, type Child, h, patch } from './dom.js';
import { age, clock } from './format.js';
import { whyNotReady, whyUnhealthy } from './readiness.js';

function showName(status: Status): void {
  patch(byId('name'), status.topology);
  byId('simulated').hidden = !status.simulated;
  patch(
    byId('about'),
    status.tasks.length > 0 && `${status.broker} · up ${age(status.time - status.startedAt)}`,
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
  if (status) showName(status);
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
