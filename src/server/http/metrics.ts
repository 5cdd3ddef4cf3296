// The status as Prometheus metrics. Labels name parts of the topology and the cluster, and never a sensor.
import { AggregatorRegistry } from 'prom-client';
import { VERSION } from '../../platform/installation.js';
import type { LatencySummary, NodeStatus, Status } from '../../protocol/status.js';

const HEALTH_LEVELS = { ok: 0, degraded: 1, failing: 2 };

type Labels = Record<string, string>;

interface Sample {
  labels: Labels;
  value: number;
  metricName?: string;
}

/** A metric in prom-client's JSON form, which, unlike its classes, can hold figures counted elsewhere. */
interface Metric {
  name: string;
  help: string;
  type: 'counter' | 'gauge' | 'summary';
  values: Sample[];
}

export async function exposition(statuses: Status[]): Promise<{ type: string; body: string }> {
  const registry = AggregatorRegistry.aggregate(statuses.map(metricsOf));
  return { type: registry.contentType, body: await registry.metrics() };
}

function metricsOf(status: Status): (Metric & { aggregator: 'sum' })[] {
  const { topology } = status;
  const labelled = (sample: Sample): Sample => ({ ...sample, labels: { ...sample.labels, topology } });
  return [ofRun, ofNodes, ofTasks, ofLogs, ofTraffic]
    .flatMap((part) => part(status))
    .filter(({ values }) => values.length > 0)
    .map((metric) => ({ ...metric, values: metric.values.map(labelled), aggregator: 'sum' }));
}

// prettier-ignore
function ofRun(status: Status): Metric[] {
  const run = metricsOver([status], () => ({}));
  const info = metricsOver([status], () => ({ version: VERSION, simulated: String(status.simulated) }));
  const sinks = metricsOver(status.sinks, ({ id }) => ({ sink: id }));
  const regions = metricsOver(status.regions, ({ id }) => ({ region: id }));
  return [
    info('info', 'The version, and whether the sensors are simulated.', () => 1),
    run('ready', '1 while every task runs and every source is subscribed.', (s) => s.ready),
    run('health', '0 while it is ok, 1 while degraded, and 2 while failing.', (s) => HEALTH_LEVELS[s.health.state]),
    sinks('sink_health', '0 while the sink is ok, and 2 while it is failing.', (s) => HEALTH_LEVELS[s.health.state]),
    run('start_time_seconds', 'When the run began, since the Unix epoch.', (s) => seconds(s.startedAt)),
    summary('latency_seconds', 'From source to sink. Quantiles cover the last few seconds.', [[{}, status.latency, status.recentLatency]]),
    summary('sink_latency_seconds', 'From source to this sink. Quantiles cover the whole run.', status.sinks.map(({ id, latency }) => [{ sink: id }, latency, latency])),
    sinks('sink_predicted_latency_seconds', 'The latency that the planner expects.', (s) => seconds(s.predicted)),
    regions('region_running', '1 while the region runs.', (r) => r.state === 'running'),
    regions('region_epoch', 'It rises with each recovery or move.', (r) => r.epoch),
    regions('region_checkpoint', 'The number of the latest complete checkpoint.', (r) => r.checkpoint),
  ];
}

// prettier-ignore
function ofNodes({ nodes }: Status): Metric[] {
  const node = metricsOver(nodes, ({ id }) => ({ node: id }));
  const resource = (key: 'cpu' | 'ram', what: string): Metric[] => {
    const share = (part: 'own' | 'others' | 'threshold') => (n: NodeStatus) => n[key] && n[key][part] / 100;
    return [
      node(`node_${key}_ratio`, `The share of ${what} that the node uses.`, share('own')),
      node(`node_${key}_others_ratio`, `The share of ${what} that other programs use.`, share('others')),
      node(`node_${key}_threshold_ratio`, `The node's threshold for ${what}.`, share('threshold')),
    ];
  };
  return [
    node('node_up', '1 while the node is up.', (n) => n.state === 'up'),
    node('node_overloaded', '1 while it has an overload, or nothing fits its thresholds.', (n) => n.overloaded),
    ...resource('cpu', 'CPU'),
    ...resource('ram', 'memory'),
    node('node_resident_memory_bytes', "The resident memory of the node's process.", (n) => n.rssBytes),
    node('node_clock_offset_seconds', "What it adds to its clock to get the coordinator's.", (n) => seconds(n.clock?.offset)),
    node('node_clock_uncertainty_seconds', 'By how much that offset may be wrong.', (n) => seconds(n.clock?.uncertainty)),
    node('node_refused_messages_total', 'Messages that failed authentication or were repeats.', (n) => n.refused),
  ];
}

// prettier-ignore
function ofTasks({ tasks }: Status): Metric[] {
  // The node and the implementation label only `task_info`, so that a move or a switch breaks no series.
  const task = metricsOver(tasks, (t) => ({ task: t.id, step: t.operator }));
  const info = metricsOver(tasks, (t) => ({ task: t.id, step: t.operator, kind: t.kind, node: t.node ?? '', implementation: t.implementation }));
  const drops = tasks.flatMap((t) => Object.entries(t.drops).map(([reason, count]) => ({ t, reason, count })));
  const drop = metricsOver(drops, ({ t, reason }) => ({ task: t.id, step: t.operator, reason }));
  return [
    info('task_info', 'Where the task runs, and with which implementation.', () => 1),
    task('task_received_total', 'Tuples received.', (t) => t.received),
    task('task_sent_total', 'Tuples sent on, or delivered by a sink.', (t) => t.sent),
    task('task_failed_total', 'Tuples rejected.', (t) => t.failed),
    task('task_filtered_total', 'Tuples filtered out.', (t) => t.filtered),
    task('task_dropped_total', 'Tuples dropped.', (t) => t.dropped),
    drop('task_drops_total', 'Tuples dropped, by reason.', (d) => d.count),
    task('task_queued_tuples', 'Tuples that wait for it in memory.', (t) => t.queued),
    task('task_wait_seconds', 'The recent mean time that a tuple waits for it.', (t) => seconds(t.waitMs)),
    task('task_service_seconds', 'The recent mean time that a tuple takes in it.', (t) => seconds(t.serviceMs)),
    task('task_busy_ratio', 'The share of recent time that it was working.', (t) => t.busy),
    task('task_keys', 'Keys in its state.', (t) => t.keys),
    task('task_open_alerts', 'Alerts that it has raised and not cleared.', (t) => t.alerts ?? null),
    task('task_evicted_keys_total', 'Keys forgotten at the cap.', (t) => t.evicted),
    task('task_expired_keys_total', 'Keys forgotten for age.', (t) => t.expired),
    task('task_out_of_turn', '1 if it was seen to hold tuples that are not checkpointed.', (t) => t.outOfTurn),
  ];
}

function ofLogs({ logs }: Status): Metric[] {
  const log = metricsOver(logs, ({ id, node }) => ({ log: id, node }));
  return [
    log('log_size_bytes', 'The size of the log on disk.', (l) => l.bytes),
    log('log_limit_bytes', 'The size at which it is full.', (l) => l.maxBytes),
    log('log_full', '1 while it is full.', (l) => l.full),
    log('log_backlog_records', 'Records that are logged and not yet read.', (l) => l.backlog),
    log('log_connected', '1 while input can arrive.', (l) => l.connected),
  ];
}

function ofTraffic({ links }: Status): Metric[] {
  const link = metricsOver(links, ({ from, to }) => ({ from, to }));
  return [
    link('link_sent_bytes_total', 'Bytes sent from one node to another.', (l) => l.bytes),
    link('link_sent_messages_total', 'Messages sent from one node to another.', (l) => l.messages),
  ];
}

/** Makes metrics with a sample for each item whose value is known. A name that ends in `_total` is a counter. */
function metricsOver<T>(items: T[], labelsOf: (item: T) => Labels) {
  return (name: string, help: string, read: (item: T) => number | boolean | null): Metric => ({
    name: `freshet_${name}`,
    help,
    type: name.endsWith('_total') ? 'counter' : 'gauge',
    values: items.flatMap((item) => {
      const value = read(item);
      return value === null ? [] : { labels: labelsOf(item), value: Number(value) };
    }),
  });
}

function summary(
  shortName: string,
  help: string,
  series: [Labels, totals: LatencySummary, quantiles: LatencySummary][],
): Metric {
  const name = `freshet_${shortName}`;
  const values = series.flatMap(([labels, { count, mean }, { p50, p99, max }]): Sample[] => [
    { labels: { ...labels, quantile: '0.5' }, value: seconds(p50) ?? NaN },
    { labels: { ...labels, quantile: '0.99' }, value: seconds(p99) ?? NaN },
    { labels: { ...labels, quantile: '1' }, value: seconds(max) ?? NaN },
    { labels, metricName: `${name}_sum`, value: (seconds(mean) ?? 0) * count },
    { labels, metricName: `${name}_count`, value: count },
  ]);
  return { name, help, type: 'summary', values };
}

function seconds(ms: number | null | undefined): number | null {
  return typeof ms === 'number' ? ms / 1000 : null;
}
