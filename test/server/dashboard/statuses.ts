// Statuses made by hand, for what a real run cannot be made to show on demand.

export const HTML = '<img src=x onerror="document.title=`broken`">';

export const latency = (count = 100) =>
  count === 0
    ? { count, p50: null, p99: null, max: null, mean: null }
    : { count, p50: 2, p99: 8, max: 20, mean: 2.5 };

export const health = (state = 'ok', message = '') => ({
  state,
  problems: state === 'ok' ? [] : [{ kind: 'log-full', severity: state, since: 0, message }],
});

export const node = (id, more = {}) => ({
  id,
  pid: 4711,
  state: 'up',
  tags: [id],
  remote: false,
  deviceType: null,
  cpu: { own: 12, others: 30, threshold: 80 },
  ram: { own: 5, others: 40, threshold: 90 },
  rssBytes: 80e6,
  overloaded: false,
  clock: { offset: -250, uncertainty: 1 },
  refused: 0,
  ...more,
});

export const task = (id, node, more = {}) => ({
  id,
  operator: id.split('#')[0],
  kind: 'operator',
  part: 'own',
  node,
  implementation: 'default',
  alternatives: ['default'],
  received: 100,
  sent: 100,
  failed: 0,
  filtered: 0,
  dropped: 0,
  drops: {},
  inputRate: 10,
  outputRate: 10,
  queued: 0,
  waitMs: 0.1,
  serviceMs: 0.2,
  busy: 0.01,
  keys: 0,
  evicted: 0,
  expired: 0,
  outOfTurn: false,
  ...more,
});

export const edge = (from, to, more = {}) => ({ from, to, rate: 10, transitMs: 0, ...more });

export const log = (id, node, more = {}) => ({
  id,
  node,
  bytes: 2 ** 26,
  maxBytes: 2 ** 30,
  whenFull: 'wait',
  full: false,
  backlog: 0,
  connected: true,
  ...more,
});

/** sensors → parse on `edge`, then two of `count` → out on `cloud`. */
export const status = (more = {}) => ({
  ready: true,
  health: health(),
  topology: 'demo',
  simulated: false,
  time: 1_700_000_060_000,
  startedAt: 1_700_000_000_000,
  broker: 'mqtt://127.0.0.1:1883',
  inputs: ['sensors/#'],
  nodes: [node('edge'), node('cloud')],
  tasks: [
    task('sensors#0', 'edge', { kind: 'source' }),
    task('parse#0', 'edge', { failed: 1, dropped: 3, drops: { late: 3 } }),
    task('count#0', 'cloud', { implementation: 'exact', alternatives: ['exact', 'sketch'], busy: 0.6 }),
    task('count#1', 'cloud', { implementation: 'exact', alternatives: ['exact', 'sketch'] }),
    task('out#0', 'cloud', { kind: 'sink' }),
  ],
  edges: [
    edge('sensors#0', 'parse#0'),
    edge('parse#0', 'count#0', { rate: 9, transitMs: 1 }),
    edge('parse#0', 'count#1', { rate: 1, transitMs: 11 }),
    edge('count#0', 'out#0'),
    edge('count#1', 'out#0'),
  ],
  links: [{ from: 'edge', to: 'cloud', bytes: 5000, messages: 40 }],
  logs: [log('sensors', 'edge')],
  regions: [{ id: 'sensors', host: 'coordinator', state: 'running', epoch: 1, checkpoint: 7 }],
  plan: { algorithm: 'dagstar', cost: 0.8, iterations: 12 },
  latency: latency(),
  recentLatency: { ...latency(10), p50: 3 },
  lastLatency: { ...latency(10), p50: 3 },
  sinks: [
    {
      id: 'out',
      health: health(),
      predicted: 0.8,
      latency: latency(),
      latest: [{ sensor: 'a', name: 'heat', value: 21.5 }],
    },
  ],
  events: [{ time: 1_700_000_001_000, kind: 'deploy', message: 'deployed 5 tasks on 2 nodes' }],
  rejected: [],
  deadLetters: { count: 0, bytes: 0, maxBytes: 2 ** 28, evicted: 0 },
  ...more,
});

/** A chain of seven steps on each of 29 gateways, into one server. */
export function fleet() {
  const gateways = Array.from({ length: 29 }, (_, index) => `gateway-${index}`);
  const steps = ['sensors', 'parse', 'range', 'kalman', 'window', 'alert', 'uplink'];
  const ids = (index) => [...steps.map((step) => `${step}#${index}`), 'out#0'];
  return status({
    nodes: [...gateways.map((id) => node(id)), node('server')],
    tasks: [
      ...gateways.flatMap((id, index) => steps.map((step) => task(`${step}#${index}`, id))),
      task('out#0', 'server', { kind: 'sink' }),
    ],
    edges: gateways.flatMap((_, index) => steps.map((_, at) => edge(ids(index)[at], ids(index)[at + 1]))),
    logs: gateways.map((id) => log('sensors', id)),
  });
}
