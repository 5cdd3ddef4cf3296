// Deflate's preset dictionary, which is part of the wire format. It is an encoded sample of the messages that a node
// sends every second, since those consist mostly of field names. A message that differs only compresses less well.
// Both ends must encode it to the same bytes, so package.json pins the version of msgpackr.
import { encode } from '../platform/codec.js';

const record = (names: string, values: Record<string, unknown> = {}): object =>
  Object.fromEntries(names.split(' ').map((name) => [name, name in values ? values[name] : 0]));

const absent = (names: string): Record<string, undefined> =>
  Object.fromEntries(names.split(' ').map((name) => [name, undefined]));

const node = record('cpu ram rssBytes refused thread traffic links overloaded clock', {
  cpu: record('own others threshold'),
  thread: record('at idleMs'),
  links: [record('mbps delayMs sentMbps saturated')],
  clock: record('offset uncertainty'),
});
const totals = record('received sent failed filtered dropped drops evicted expired latency', {
  drops: {},
  latency: undefined,
});
const activity = record(
  'implementation inputRate outputRate queued waitMs serviceMs recent syncMs concurrency arrivalVariability ' +
    'serviceVariability busy outputBytes keys alerts outOfTurn latest stalled stateError',
  {
    recent: record('waitMs serviceMs'),
    outOfTurn: false,
    ...absent('concurrency alerts latest stalled stateError'),
  },
);
const work = record('totals activity edges logs keys regions', {
  totals: new Map([['', totals]]),
  activity: new Map([['', activity]]),
  edges: [record('from to rate transitMs')],
  logs: [
    record('id maxBytes whenFull bytes backlog full connected keptBytes lossWarnings', {
      maxBytes: 2 ** 30,
      whenFull: 'wait',
    }),
  ],
  regions: [record('id state epoch checkpoint', { state: 'running' })],
});
const snapshot = record('region tag task snapshot', { snapshot: { read: record('logId session position') } });

export const DICTIONARY = Buffer.concat(
  [
    ['beat', record('session sentAt node work', { node, work })],
    [record('sensor name value time fields', { fields: record('node') })],
    [{ method: 'snapshot', argument: snapshot }],
    [{ method: 'changed', argument: record('region tag') }],
  ].map(encode),
);
