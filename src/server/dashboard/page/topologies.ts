// The page at the root of a server: every topology, with those in trouble first.
import type { TopologyCard } from '../topology-cards.js';
import { request, type RequestError } from './api.js';
import { byId, h, patch } from './dom.js';
import { count, moment, plural, rate } from './format.js';
import { findingRow, lossOfContact } from './findings.js';
import { whyUnhealthy } from './readiness.js';
import { alertMark, type Mark } from './trouble.js';

const POLL_MS = 2_000;
const TONES = ['bad', 'warn', 'good', ''];

/** The worst first. */
function marksOf({ state, health, alerts, whyNotReady }: TopologyCard): [Mark, ...Mark[]] {
  const alert = alerts > 0 ? [alertMark(alerts)] : [];
  if (health.state === 'failing') return [{ label: 'Failing', tone: 'bad' }, ...alert];
  if (state === 'stopped') return [{ label: 'Stopped', tone: health.state === 'ok' ? '' : 'warn' }];
  if (state === 'standby') return [{ label: 'Standby', tone: '' }];
  const label = whyNotReady ? 'Not ready' : health.state === 'degraded' && 'Degraded';
  if (alert[0]) return label ? [alert[0], { label, tone: 'warn' }] : [alert[0]];
  return [label ? { label, tone: 'warn' } : { label: 'Running', tone: 'good' }];
}

function card(topology: TopologyCard): Element {
  const { name, state, version, versions, health, leader, inputRate, deadLetters, whyNotReady } = topology;
  const marks = marksOf(topology);
  const isLive = marks[0].tone !== '';
  const cause = health.state === 'ok' ? isLive && whyNotReady : whyUnhealthy({ health });
  const facts = [
    version !== null && `version ${version}`,
    isLive && state !== 'running' && state,
    leader && `run by ${leader}`,
    isLive && `${rate(inputRate)} in`,
    deadLetters > 0 && plural(deadLetters, 'dead letter'),
  ];
  const title = versions ? h('a', { href: `topologies/${encodeURIComponent(name)}/` }, name) : name;
  return h(
    'article.card.topology',
    { 'data-tone': marks[0].tone },
    h(
      'header',
      {},
      h('h2.clip.grow', {}, title),
      marks.map(({ label, tone }) => h('span.state', { class: tone }, label)),
    ),
    cause && h('p', {}, cause),
    h('p.faint', {}, facts.filter(Boolean).join(' · ')),
    versions && versions.length > 0 && versionList(versions, version),
  );
}

function versionList(versions: NonNullable<TopologyCard['versions']>, current: number | null): Element {
  const rows = versions
    .toReversed()
    .map(({ version, deployedAt, source }) =>
      h(
        'li',
        {},
        h(
          'span.badge',
          { class: version === current && 'info' },
          `${version}${version === current ? ', current' : ''}`,
        ),
        ` ${moment(deployedAt, Date.now())} · ${source}`,
      ),
    );
  return h('details', {}, h('summary.faint', {}, plural(versions.length, 'kept version')), h('ol', {}, rows));
}

function show(topologies: TopologyCard[]): void {
  const rankOf = (topology: TopologyCard): number => TONES.indexOf(marksOf(topology)[0].tone);
  const sorted = topologies.toSorted((a, b) => rankOf(a) - rankOf(b));
  const troubled = sorted.filter((topology) => rankOf(topology) < TONES.indexOf('good'));
  const none = h(
    'p.card.empty',
    {},
    h('span', {}, 'There is no topology yet. Add one with ', h('code', {}, 'freshet deploy FILE'), '.'),
  );
  patch(byId('topologies'), sorted.length > 0 ? sorted.map(card) : none);
  showState(
    troubled[0]
      ? {
          label: `${count(troubled.length)} of ${count(sorted.length)} in trouble`,
          tone: marksOf(troubled[0])[0].tone,
        }
      : { label: 'All is well', tone: 'good' },
  );
}

function showState({ label, tone }: Mark): void {
  document.title = tone === 'good' ? 'Freshet' : `${label} · Freshet`;
  byId('top').dataset.tone = tone;
  patch(byId('state'), h('span.state', { class: tone }, label));
}

async function poll(): Promise<void> {
  const loss = await request<TopologyCard[]>('api/overview').then(show, (error: RequestError) =>
    lossOfContact(error),
  );
  setTimeout(() => void poll(), POLL_MS);
  document.body.classList.toggle('lost', !!loss);
  if (loss) showState(loss);
  patch(byId('notice'), loss ? h('ol.notice.findings', { class: loss.tone }, findingRow(loss, 0)) : null);
}

void poll();
