// The lines of the notice at the top of a page: each problem with its cause, and each recovery.
import type { JobStatus } from '../../job/status.js';
import { hrefToStep } from './address.js';
import type { RequestError } from './api.js';
import { byId, type Child, h } from './dom.js';
import { clock, moment } from './format.js';
import { whyNotReady } from './readiness.js';
import { type Mark, recoveries, SEVERITY_TONES } from './trouble.js';

export interface Finding extends Mark {
  text: Child;
  since?: number;
}

byId('notice').addEventListener('click', ({ target }) => {
  // A navigation, unlike a script's request, makes the browser ask for the login.
  if (target === byId('sign-in')) location.reload();
});

export function findingRow({ label, tone, text, since }: Finding, now: number): Element {
  return h(
    'li',
    { class: tone },
    h('span.badge', {}, label),
    h('span.grow', {}, text),
    since !== undefined && h('span.faint', {}, `since ${moment(since, now)}`),
  );
}

export function lossOfContact({ code, message }: RequestError, status?: JobStatus): Finding {
  const seen = status ? ` What you see is from ${clock(status.time)}.` : '';
  if (code === 401) {
    const button = h('button', { id: 'sign-in', type: 'button' }, 'Sign in again');
    return {
      label: 'Signed out',
      tone: 'warn',
      text: [`The server no longer accepts your login.${seen} `, button],
    };
  }
  const cause =
    code === 0 ? 'The run has ended, or cannot be reached.' : `The server answers ${code}: ${message}.`;
  const text = [h('strong', {}, cause), `${seen} This page will carry on when the run answers again.`];
  return { label: 'No contact', tone: 'bad', text };
}

/** The worst first. */
export function findingsOf(status: JobStatus): Finding[] {
  const link = (step: string | undefined, text: string): Child =>
    step === undefined ? text : h('a', { href: hrefToStep(step) }, text);
  const problems = (severity: 'failing' | 'degraded', label: string): Finding[] =>
    status.health.problems
      .filter((problem) => problem.severity === severity)
      .map(({ step, message, since }) => ({
        label,
        tone: SEVERITY_TONES[severity],
        text: link(step, message),
        since,
      }));
  const warning = (label: string, text: string): Finding => ({ label, tone: 'warn', text });

  return [
    ...problems('failing', 'Failing'),
    ...(status.ready
      ? []
      : [warning(status.state === 'stopped' ? 'Stopped' : 'Not ready', whyNotReady(status))]),
    ...status.nodes
      .filter(({ state }) => state === 'suspect')
      .map(({ id }) => warning('No answer', `node ${id} has gone silent, so its tasks may have stopped`)),
    ...problems('degraded', 'Degraded'),
    ...[...recoveries(status)].map(([step, since]): Finding => ({
      label: 'Recovered',
      tone: 'good',
      text: link(step, `${step} works again`),
      since,
    })),
  ];
}
