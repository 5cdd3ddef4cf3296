import { setTimeout as sleep } from 'node:timers/promises';
import type { SinkStatus, Status } from '../../src/protocol/status.js';
import { tempDir, tempFile } from '../../test/support/basics.js';
import { startRun } from '../../test/support/run.js';
import type { Section } from '../support/report.js';

const CLUSTER = 'examples/clusters/edge-fog-cloud.json';
/** The steps of `stats` that are tied to the edge. */
const ON_EDGE = ['sensors', 'accumulate', 'charts'];
/** This sink is behind a buffer and the timer of `zip`, and publishes no live result. */
const STORED = 'archive';

const isLive = ({ id }: SinkStatus): boolean => id !== STORED;
const errorOf = ({ predicted, latency }: SinkStatus): number =>
  100 * Math.abs((latency.p50 ?? NaN) / predicted! - 1);

function meanMedian({ sinks }: Status): number {
  const live = sinks.filter(isLive);
  return live.reduce((sum, { latency }) => sum + (latency.p50 ?? NaN), 0) / live.length;
}

export async function comparePlacements(seconds: number): Promise<Section[]> {
  const dataDir = tempDir();
  async function measure(topology: string, ...args: string[]): Promise<Status> {
    const run = await startRun(topology, ['--simulate', '--fresh', '--cluster', CLUSTER, ...args], {
      dataDir,
    });
    await sleep(1_000 * seconds);
    const status = await run.status();
    await run.stop();
    return status;
  }

  const planned = await measure('stats');
  const free = planned.tasks.filter(({ operator }) => !ON_EDGE.includes(operator));
  const inCloud = tempFile('cloud.json', Object.fromEntries(free.map(({ id }) => [id, 'cloud'])));
  const baselines = {
    'all in the cloud': await measure('stats', '--placement', inCloud),
    'round-robin': await measure('stats', '--algorithm', 'round-robin'),
  };
  const runs = { 'stats, DAG*': planned, 'smooth, DAG*': await measure('smooth') };
  const named = Object.entries(baselines).map(([name, status]) => [`stats, ${name}`, status] as const);
  return [predictions(Object.entries(runs), named, seconds), comparison(planned, baselines)];
}

type Named = readonly [string, Status];

function predictions(planned: Named[], others: Named[], seconds: number): Section {
  return {
    title: 'Predicted and measured latency',
    method:
      `Simulated sensors on ${CLUSTER}, for ${seconds} s. The prediction is the status's at the end, made from ` +
      `measured costs and links. "${STORED}" also waits for the timer of "zip", which is not predicted.`,
    header: ['Run', 'Sink', 'Results', 'Predicted, ms', 'Median, ms', 'Error, %'],
    rows: [...planned, ...others].flatMap(([name, { sinks }]) =>
      sinks.map((sink) => [
        name,
        sink.id,
        sink.latency.count,
        sink.predicted!,
        sink.latency.p50 ?? undefined,
        errorOf(sink),
      ]),
    ),
    targets: planned.flatMap(([name, { sinks }]) =>
      sinks.filter(isLive).map((sink) => ({
        what: `${name}: error in predicting "${sink.id}", %`,
        figure: errorOf(sink),
        bound: 'at most' as const,
        limit: 25,
      })),
    ),
  };
}

function comparison(planned: Status, baselines: Record<string, Status>): Section {
  const ratioOf = (status: Status): number => meanMedian(status) / meanMedian(planned);
  return {
    title: 'Against the baselines',
    method:
      'The mean of the medians of the live sinks of stats. Every placement leaves tagged steps on their nodes.',
    header: ['Placement', 'Latency, ms', 'Times that of DAG*'],
    rows: Object.entries({ 'DAG*': planned, ...baselines }).map(([name, status]) => [
      name,
      meanMedian(status),
      ratioOf(status),
    ]),
    targets: Object.entries(baselines).map(([name, status]) => ({
      what: `latency with DAG*, as a share of ${name}`,
      figure: 1 / ratioOf(status),
      bound: 'under',
      limit: 1,
    })),
  };
}
