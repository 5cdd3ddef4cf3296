// The shipped `stats` topology in real processes, placed by Freshet and in the ways that a user would try.
import { setTimeout as sleep } from 'node:timers/promises';
import type { SinkStatus, Status } from '../../src/protocol/status.js';
import { tempDir, tempFile } from '../../test/support/basics.js';
import { startRun } from '../../test/support/run.js';
import { median, type Section } from '../support/report.js';

const CLUSTER = ['--cluster', 'examples/clusters/edge-fog-cloud.json'];
const REPEATS = 3;
/** The steps of `stats` that are tied to the edge. */
const ON_EDGE = ['sensors', 'accumulate', 'charts'];
/** This sink is behind a buffer and the timer of `zip`, and publishes no live result. */
const STORED = 'archive';

function meanOverSinks({ sinks }: Status, of: (sink: SinkStatus) => number | null): number {
  const live = sinks.filter(({ id }) => id !== STORED);
  return live.reduce((sum, sink) => sum + (of(sink) ?? NaN), 0) / live.length;
}

export async function comparePlacements(seconds: number): Promise<Section> {
  const dataDir = tempDir();
  async function measure(args: string[]): Promise<Status> {
    const run = await startRun('stats', ['--simulate', '--fresh', ...args], { dataDir });
    await sleep(1_000 * seconds);
    const status = await run.status();
    await run.stop();
    return status;
  }

  const first = await measure(CLUSTER);
  const free = first.tasks.filter(({ operator }) => !ON_EDGE.includes(operator));
  const allOn = (node: string): string[] => {
    const pins = Object.fromEntries(free.map(({ operator }) => [operator, node]));
    return [...CLUSTER, '--placement', tempFile('placement.json', pins)];
  };
  const contenders = Object.entries({
    Freshet: CLUSTER,
    'All on the edge': allOn('edge'),
    'All in the cloud': allOn('cloud'),
    'One node, with no links': ['--nodes', '1'],
  }).map(([name, args], index) => ({ name, args, runs: index === 0 ? [first] : [] }));
  for (let round = 1; round <= REPEATS; round++)
    for (const { args, runs } of contenders) if (runs.length < round) runs.push(await measure(args));

  const figures = [
    (sink: SinkStatus) => sink.predicted,
    (sink: SinkStatus) => sink.latency.p50,
    (sink: SinkStatus) => sink.latency.p99,
  ];
  return {
    title: 'The stats topology',
    method:
      `Simulated sensors on ${CLUSTER[1]}, in real processes. Each figure is the mean over the live sinks, in ms, and the ` +
      `median of ${REPEATS} runs of ${seconds} s. Every placement leaves tagged steps on their nodes.`,
    header: ['Placement', 'Predicted median', 'Median', 'p99'],
    rows: contenders.map(({ name, runs }) => [
      name,
      ...figures.map((of) => median(runs.map((status) => meanOverSinks(status, of)))),
    ]),
  };
}
