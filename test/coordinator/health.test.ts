import { describe, expect, it } from 'vitest';
import { HealthMonitor, healthOf } from '../../src/coordinator/health/monitor.js';

const log = (more) => ({
  step: 'in',
  node: 'edge',
  isSource: true,
  connected: true,
  full: false,
  backlog: 0,
  lossWarnings: [],
  ...more,
});
const CALM = {
  isStarting: false,
  hasBroker: true,
  nodes: [],
  logs: [log({})],
  regions: [],
  tasks: [],
  steps: [],
  overloads: [],
};

/** Looks once a second, and gives each change as `SECOND STATE KIND`. */
function changesIn(seconds, snapshotAt) {
  const monitor = new HealthMonitor();
  return Array.from({ length: seconds }).flatMap((_, second) =>
    monitor
      .observe({ ...CALM, now: 1_000 * second, monotonic: 1_000 * second, ...snapshotAt(second) })
      .map(({ problem }) => `${second} ${healthOf(monitor.problems).state} ${problem.kind}`),
  );
}

/** For a step that passes and rejects so many tuples in each second. */
function rejecting(inputAt) {
  const counts = { step: 'parse', handled: 0, failed: 0 };
  return changesIn(200, (second) => {
    const { good = 0, bad = 0 } = inputAt(second) || {};
    counts.handled += good + bad;
    counts.failed += bad;
    return { steps: [counts] };
  });
}

describe('health', () => {
  const faults = [
    ['failing', 'broker-unreachable', { hasBroker: false }],
    ['failing', 'publishers-held', { whyPublishersWait: 'the disk is full' }],
    ['failing', 'source-disconnected', { logs: [log({ connected: false })] }],
    ['failing', 'log-full', { logs: [log({ full: true })] }],
    ['degraded', 'log-full', { logs: [log({ full: true, isSource: false })] }],
    ['failing', 'state-not-stored', { tasks: [{ step: 'sum', node: 'edge', stateError: 'ENOSPC' }] }],
    ['degraded', 'node-down', { nodes: [{ id: 'fog', state: 'down' }] }],
    ['degraded', 'checkpoints-not-stored', { regions: [{ id: 'in', state: 'running', storeError: '503' }] }],
  ] as const;

  it.each(faults)('is %s once for a lasting %s, through short respites', (state, kind, fault) => {
    const changes = changesIn(60, (second) => second >= 10 && second < 40 && second % 10 !== 5 && fault);
    expect(changes).toEqual([`13 ${state} ${kind}`, `42 ok ${kind}`]);
  });

  it.each(faults)('is not %s for hiccups of %s, or for that at the start', (_, __, fault) => {
    expect(changesIn(60, (second) => second % 4 > 0 && fault)).toEqual([]);
    expect(changesIn(60, (second) => second < 9 && { ...fault, isStarting: true })).toEqual([]);
  });

  it('lets a region take some seconds to move', () => {
    const moving = { regions: [{ id: 'in', state: 'deploying' }] };
    expect(changesIn(60, (second) => second < 9 && moving)).toEqual([]);
    expect(changesIn(60, () => moving)).toEqual(['10 degraded region-down']);
  });

  it('warns at once of loss warnings, and of dead letters at half their cap', () => {
    expect(changesIn(5, () => ({ logs: [log({ lossWarnings: ['QoS 0'] })] }))).toEqual([
      '0 degraded input-at-risk',
    ]);
    expect(changesIn(100, (bytes) => ({ deadLetters: { bytes, maxBytes: 100 } }))).toEqual([
      '51 degraded dead-letters-filling',
    ]);
  });

  it('tells a stalled sink from a slow one, and from a report that a pause has made old', () => {
    const waiting = (since) => ({ tasks: [{ step: 'out', node: 'edge', stalled: { since, cause: '500' } }] });
    expect(changesIn(60, (second) => second < 30 && waiting(500))).toEqual([
      '11 failing sink-stalled',
      '32 ok sink-stalled',
    ]);
    expect(changesIn(60, (second) => waiting(8_000 * Math.floor(second / 8)))).toEqual([]);
    expect(changesIn(60, (second) => second === 30 && waiting(0))).toEqual([]);
  });

  it.each([
    ['a flood', (s) => (s < 100 ? { bad: 950, good: 50 } : { good: 1_000 }), 10, 102],
    ['one burst', (s) => (s === 0 && { bad: 100 }) || (s === 100 && { good: 1 }), 10, 102],
    [
      'a burst after good input',
      (s) => (s < 5 || s === 100 ? { good: 500 } : s === 6 && { bad: 100 }),
      16,
      102,
    ],
    ['a trickle', (s) => s % 20 === 0 && (s < 100 ? { bad: 1 } : { good: 1 }), 40, 102],
  ])('fails while a step rejects %s, until good input passes', (_, inputAt, from, to) => {
    expect(rejecting(inputAt)).toEqual([`${from} failing step-rejecting`, `${to} ok step-rejecting`]);
  });

  it.each([
    ['a stray message', (s) => s === 0 && { bad: 1 }],
    ['half of its input', () => ({ bad: 10, good: 10 })],
    ['a burst that good input follows', (s) => (s === 0 && { bad: 100 }) || (s === 5 && { good: 1 })],
  ])('stays ok when a step rejects %s', (_, inputAt) => {
    expect(rejecting(inputAt)).toEqual([]);
  });

  it('tells a growing backlog from one that wavers or drains', () => {
    const backlogs = (at) => changesIn(100, (second) => ({ logs: [log({ backlog: at(second) })] }));
    expect(backlogs((s) => 100 * Math.min(s, 100 - s))).toEqual([
      '12 degraded backlog-growing',
      '77 ok backlog-growing',
    ]);
    expect(backlogs((s) => 1_000 * (s % 7))).toEqual([]);
    expect(backlogs((s) => 1e6 - 1_000 * s)).toEqual([]);
  });
});
