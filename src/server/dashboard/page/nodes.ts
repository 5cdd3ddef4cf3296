// Each node's CPU and memory against its thresholds, and the logs on its disk.
import type { LogStatus, NodeStatus, ResourceUse, Status } from '../../../protocol/status.js';
import { type Child, h, patch } from './dom.js';
import { sum } from './sums.js';
import { count, percent, plural, size, UNKNOWN } from './format.js';
import { legend, type Panel, scroller, section } from './panel.js';

const STATE_TONES = { starting: 'warn', up: 'good', suspect: 'warn', down: 'bad' };
const WHEN_FULL = { wait: 'waits when full', dropOldest: 'drops oldest when full' };

const keys = legend({ work: 'this node', others: 'other programs', threshold: 'threshold' });
const cards = scroller('div.cards', 'Nodes');
cards.id = 'nodes';

export const nodes: Panel = { element: section('section', 'Nodes', keys, cards), show };

function show(status: Status): void {
  // In a large cluster, the nodes in trouble must not be the ones out of sight.
  const isWell = (node: NodeStatus): number => Number(node.state === 'up' && !node.overloaded);
  const nodes =
    status.nodes.length > 8 ? status.nodes.toSorted((a, b) => isWell(a) - isWell(b)) : status.nodes;
  patch(
    cards,
    nodes.map((node) => card(node, status)),
  );
}

function card(node: NodeStatus, { tasks, logs, links }: Status): Element {
  const sent = sum(links.filter(({ from }) => from === node.id).map(({ bytes }) => bytes));
  const isLive = node.state !== 'down';
  const facts = [
    plural(tasks.filter((task) => task.node === node.id).length, 'task'),
    isLive && node.rssBytes !== null && `${size(node.rssBytes)} resident`,
    node.state === 'up' && node.pid === null && 'starts when it is needed',
    sent > 0 && `${size(sent)} sent`,
    isLive && node.pid !== null && `pid ${node.pid}`,
    node.remote && (node.deviceType ?? 'remote'),
  ];
  const tags = node.tags.filter((tag) => tag !== node.id).join(', ');
  return h(
    'article.card.node',
    {},
    h(
      'header',
      {},
      h('h3.clip', {}, node.id),
      h('span.faint.clip.grow', {}, tags),
      node.overloaded && h('span.badge.warn', {}, 'overloaded'),
      node.refused > 0 && h('span.badge.bad', {}, `${plural(node.refused, 'message')} refused`),
      h('span.state', { class: STATE_TONES[node.state] }, node.state),
    ),
    resource('CPU', isLive ? node.cpu : null),
    resource('RAM', isLive ? node.ram : null),
    logs.filter((log) => log.node === node.id).map(logGauge),
    h('p.note', {}, facts.filter(Boolean).join(' · ')),
  );
}

function resource(name: string, use: ResourceUse | null): Element {
  if (!use) return gauge(name, UNKNOWN, 'unknown', []);
  const { own, others, threshold } = use;
  const [ownText, othersText, limit] = [own, others, threshold].map((value) => percent(value / 100));
  return gauge(
    name,
    h('span', { class: own + others > threshold && 'alarming' }, `${ownText} + ${othersText}`),
    `${ownText} by this node and ${othersText} by other programs; the threshold is ${limit}`,
    [
      h('i.work', { style: `width: ${own}%` }),
      h('i.others', { style: `width: ${others}%` }),
      h('b', { style: `left: ${Math.min(100, threshold)}%` }),
    ],
  );
}

function logGauge(log: LogStatus): Child {
  const fill = `${size(log.bytes)} of ${size(log.maxBytes)}`;
  const share = log.bytes / log.maxBytes;
  return [
    gauge('Log', percent(share), fill, h('i.log', { style: `width: ${100 * share}%` })),
    h(
      'p.log-note',
      {},
      h('strong', {}, log.id),
      ` · ${fill} · ${WHEN_FULL[log.whenFull]} `,
      log.backlog > 0 && `· ${count(log.backlog)} unread `,
      log.full && h('span.badge.bad', {}, 'full'),
      !log.connected && h('span.badge.warn', {}, 'not connected'),
    ),
  ];
}

function gauge(name: string, figure: Child, meaning: string, bars: Child): Element {
  return h(
    'div.gauge',
    {},
    h('span.faint', {}, name),
    h('span.meter', { role: 'img', 'aria-label': meaning }, bars),
    h('span.number', {}, figure),
  );
}
