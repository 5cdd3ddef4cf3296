import { expect, it } from 'vitest';
import { MetricsAggregator } from '../../src/coordinator/status/metrics-aggregator.js';
import { Histogram } from '../../src/platform/metrics/histogram.js';

it("keeps the sums of a node's dead processes, and not each one's counters", () => {
  const metrics = new MetricsAggregator();
  const histogram = new Histogram();
  histogram.record(3);
  const counts = { received: 2, sent: 1, failed: 0, filtered: 0, dropped: 1, evicted: 0, expired: 0 };
  const report = new Map([['out#0', { ...counts, drops: { late: 1 }, latency: histogram.toData() }]]);
  for (let life = 0; life < 100; life++) {
    for (const now of [0, 1]) metrics.record('edge', `life${life}`, report, now);
  }
  expect(metrics.countersOf('out#0')).toMatchObject({ received: 200, sent: 100, drops: { late: 100 } });
  expect(metrics.latencyOf([{ id: 'out' }]).count).toBe(100);
  expect(metrics['totals'].get('out#0').size).toBe(3);
});

it('counts what removed instances did under those that remain', () => {
  const metrics = new MetricsAggregator();
  const report = new Map([1, 2, 4, 8, 16].map((received, i) => [`sum#${i}`, { received, drops: {} }]));
  metrics.record('edge', 'life', report, 0);
  expect(['sum#0', 'sum#1'].map((task) => metrics.countersOf(task, 2).received)).toEqual([21, 10]);
});
