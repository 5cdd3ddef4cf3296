// The top of every view: what is running, whether all is well, and if not, why.
import type { JobStatus } from '../../job/status.js';
import { hrefTo } from './address.js';
import type { RequestError } from './api.js';
import { byId, h, patch } from './dom.js';
import { findingRow, findingsOf, lossOfContact } from './findings.js';
import { whyNoResults } from './first-steps.js';
import { age } from './format.js';
import { alertMark, alertsIn, type Mark } from './trouble.js';

const IS_ON_SERVER = /\/topologies\/[^/]+\/$/.test(location.pathname);

export interface Connection {
  /** Why the latest request for the status failed. */
  error?: RequestError;
  paused: boolean;
}

export function showCondition(status: JobStatus | undefined, { error, paused }: Connection): void {
  const findings = error ? [lossOfContact(error, status)] : status ? findingsOf(status) : [];
  const trouble = findings.find(({ tone }) => tone !== 'good');
  const alerts = status && !error ? alertsIn(status.tasks) : 0;
  const marks: Mark[] = [
    ...(paused ? [{ label: 'Page paused', tone: '' as const }] : []),
    ...(trouble ? [trouble] : []),
    ...(alerts > 0 ? [alertMark(alerts)] : []),
  ];

  if (status) showName(status);
  document.title = [...marks.map(({ label }) => label), status?.topology, 'Freshet']
    .filter(Boolean)
    .join(' · ');
  document.body.classList.toggle('lost', !!error);
  byId('top').dataset.tone = alerts > 0 ? 'bad' : (trouble?.tone ?? '');
  if (marks.length === 0)
    marks.push(status ? { label: 'Running', tone: 'good' } : { label: 'Connecting', tone: '' });
  patch(
    byId('state'),
    marks.map(({ label, tone }) => h('a.state', { class: tone, href: hrefTo({ view: '' }) }, label)),
  );
  const rows = findings.map((finding) => findingRow(finding, status?.time ?? 0));
  patch(byId('findings'), rows);
  byId('findings').className = `notice findings scroll ${findings[0]?.tone ?? ''}`;
  byId('findings').hidden = rows.length === 0;
  const advice = status?.ready && !trouble && alerts === 0 && whyNoResults(status);
  patch(byId('advice'), advice && h('div.notice.info', {}, advice));
}

function showName({ topology, simulated, version, tasks, broker, time, startedAt }: JobStatus): void {
  patch(byId('home'), IS_ON_SERVER ? h('a', { href: '../../' }, 'Freshet') : 'Freshet');
  patch(byId('name'), topology);
  byId('simulated').hidden = !simulated;
  const facts = [
    IS_ON_SERVER && version && `version ${version}`,
    broker,
    tasks.length > 0 && `up ${age(time - startedAt)}`,
  ];
  patch(byId('about'), facts.filter(Boolean).join(' · '));
}
