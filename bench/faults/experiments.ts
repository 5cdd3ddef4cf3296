// Each experiment sends numbered readings at 1,000 a second, and checks every result.
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { tempDir } from '../../test/support/basics.js';
import { LONG_QUEUE } from '../../test/support/mosquitto.js';
import type { NumberedClient } from '../../test/support/numbered.js';
import type { RunProcess } from '../../test/support/run.js';
import { hindered, smoothTestbed } from '../../test/support/smooth-testbed.js';
import { watchUsage } from '../support/usage.js';

export interface Finding {
  measure: string;
  value: number;
  unit: string;
  /** What it should not exceed. */
  limit?: number;
}

export type Experiment = (options: { outageMs: number }) => Promise<Finding[]>;

/** Results between two faults. They cover a checkpoint. */
const CALM = 3_000;
/** Half as many again as Mosquitto holds for a subscriber, so intake must keep pace. */
const BURST = 100_000;
const RECOVERY_MS = 3_000;
const MOVE_MS = 500;
const TIMEOUT_MS = 10_000;
/** Memory counts as flat if it grows by no more than this in the second half of an outage. */
const FLAT_PERCENT = 5;

/** The client subscribes as an ordinary MQTT 3.1.1 client would. */
const testbed = (config: string[] = []) => smoothTestbed({ config, wideWindow: false });

async function flaws(client: NumberedClient): Promise<Finding> {
  const { missing, wrong, differing } = await client.finish(TIMEOUT_MS);
  const measure = `Missing or wrong, of ${client.sent.toLocaleString('en-US')}`;
  return { measure, value: missing + wrong + differing, unit: 'results', limit: 0 };
}

/** The longest wait for a result, from `fault` until readings sent well after it have theirs. */
async function pauseAfter(client: NumberedClient, fault: () => Promise<unknown>): Promise<number> {
  const since = performance.now();
  await fault();
  await client.more(client.sent - client.answered + CALM);
  return client.longestGapMs(since);
}

/** Waits out an outage, and watches the memory of all of the run's processes. */
async function memoryOver(ms: number, run: RunProcess): Promise<Finding[]> {
  const usage = watchUsage(await run.pids());
  const [before, halfway, after] = [
    usage().memoryMb,
    await sleep(ms / 2).then(() => usage().memoryMb),
    await sleep(ms / 2).then(() => usage().memoryMb),
  ];
  return [
    { measure: 'Memory before', value: before, unit: 'MB' },
    { measure: `Memory after ${ms / 1_000} s`, value: after, unit: 'MB' },
    {
      measure: 'Its growth in the second half',
      value: 100 * (after / halfway - 1),
      unit: '%',
      limit: FLAT_PERCENT,
    },
  ];
}

/** Stops sending after an outage, and times the backlog. */
async function catchUp(client: NumberedClient): Promise<Finding[]> {
  const first = client.answered;
  const outcome = await flaws(client);
  const backlog = client.arrivals.slice(first);
  const seconds = (backlog.at(-1)!.at - backlog[0]!.at) / 1_000;
  return [{ measure: 'Catching up', value: backlog.length / seconds, unit: 'results/s' }, outcome];
}

const deaths: Experiment = async () => {
  const { client, start } = await testbed(LONG_QUEUE);
  const run = await start();
  client.start();
  await client.more(CALM);
  const findings: Finding[] = [];
  for (const node of ['edge', 'cloud']) {
    const value = await pauseAfter(client, () => run.signalNode(node, 'SIGKILL'));
    findings.push({ measure: `No results after ${node} dies`, value, unit: 'ms', limit: RECOVERY_MS });
  }
  const value = await pauseAfter(client, async () => {
    await run.killWithNodes();
    await start();
  });
  return [
    ...findings,
    { measure: 'No results after all die and restart', value, unit: 'ms' },
    await flaws(client),
  ];
};

const moves: Experiment = async () => {
  const { client, start } = await testbed();
  const placement = join(tempDir(), 'placement.json');
  const place = (node: string): void => writeFileSync(placement, JSON.stringify({ kalman: node }));
  place('edge');
  const run = await start({}, '--placement', placement);
  client.start();
  await client.more(CALM);
  const findings: Finding[] = [];
  for (const node of ['fog', 'cloud', 'edge']) {
    const move = (): Promise<unknown> => {
      place(node);
      return run.until(
        ({ ready, tasks }) => ready && tasks.some((task) => task.operator === 'kalman' && task.node === node),
      );
    };
    const value = await pauseAfter(client, move);
    findings.push({ measure: `Pause as it moves to ${node}`, value, unit: 'ms', limit: MOVE_MS });
  }
  return [
    ...findings,
    await flaws(client),
    { measure: 'Repeated', value: client.repeats, unit: 'results', limit: 0 },
  ];
};

const brokerRestart: Experiment = async () => {
  const { broker, client, start } = await testbed(['persistence true', ...LONG_QUEUE]);
  await start();
  // The client has nothing in flight: a reading that it sent again would count as a new one.
  await client.send(CALM);
  const value = await pauseAfter(client, async () => {
    await broker.restart();
    await client.subscribe();
    client.start();
  });
  return [{ measure: 'No results', value, unit: 'ms' }, await flaws(client)];
};

const frozen: Experiment = async ({ outageMs }) => {
  const { client, start } = await testbed();
  const run = await start();
  client.start();
  await client.more(CALM);
  const thaw = await run.freezeNode('cloud');
  const memory = await memoryOver(outageMs, run);
  thaw();
  return [...memory, ...(await catchUp(client))];
};

const slow: Experiment = async ({ outageMs }) => {
  const { client, start } = await testbed();
  const slowFile = join(tempDir(), 'slow');
  const run = await start(hindered({ slowFile }));
  client.start();
  await client.more(CALM);
  writeFileSync(slowFile, '');
  const memory = await memoryOver(outageMs, run);
  rmSync(slowFile);
  await client.more(1);
  return [...memory, ...(await catchUp(client))];
};

const stalledBuffer: Experiment = async () => {
  const { client, start } = await testbed();
  async function latencies(when: string): Promise<Finding[]> {
    await client.more(CALM);
    const sorted = client.arrivals
      .slice(-CALM)
      .map(({ latencyMs }) => latencyMs)
      .sort((a, b) => a - b);
    return [50, 99].map((percentile) => ({
      measure: `Other branch's p${percentile}, ${when}`,
      value: sorted[(CALM * percentile) / 100]!,
      unit: 'ms',
    }));
  }
  const archiveStallFile = join(tempDir(), 'stall');
  const run = await start(hindered({ archiveStallFile }));
  client.start();
  await client.more(CALM);
  const flowing = await latencies('while it flows');
  writeFileSync(archiveStallFile, '');
  await run.until(({ logs }) => logs.some(({ id, backlog }) => id === 'spool' && backlog > CALM));
  const stalled = (await latencies('while it is stalled')).map((finding, index) => ({
    ...finding,
    // Twice leaves room for noise. A branch that was held up would be thousands of times slower.
    limit: 2 * flowing[index]!.value,
  }));
  return [...flowing, ...stalled, await flaws(client)];
};

/** Results are counted at the sink, since Mosquitto drops some for a client that is this busy. */
const burst: Experiment = async () => {
  const { client, start } = await testbed();
  const run = await start();
  await client.send(BURST, { rate: 1e6 });
  await client.finish(TIMEOUT_MS);
  const value = BURST - (await run.status()).sinks[0]!.latency.count;
  return [{ measure: `Lost, of ${BURST.toLocaleString('en-US')}`, value, unit: 'readings', limit: 0 }];
};

const ON_DEFAULTS =
  'Mosquitto has its default queue limits. Memory is that of the run and its three nodes together.';

export const EXPERIMENTS: Record<string, { title: string; method: string; run: Experiment }> = {
  deaths: {
    title: 'kill -9',
    method:
      "Each node of `smooth` is killed in turn, and then everything. Mosquitto's queue is sized to the outage.",
    run: deaths,
  },
  moves: { title: 'Moves', method: 'The Kalman task is moved by edits to a placement file.', run: moves },
  broker: {
    title: 'Broker restart',
    method: 'Mosquitto, with persistence, is stopped and started.',
    run: brokerRestart,
  },
  burst: {
    title: 'Burst',
    method: 'Readings are sent as fast as the client can. Mosquitto has its default queue limits.',
    run: burst,
  },
  frozen: { title: 'Frozen node', method: `The sink's node gets SIGSTOP. ${ON_DEFAULTS}`, run: frozen },
  slow: { title: 'Slow sink', method: `The sink takes 100 results a second. ${ON_DEFAULTS}`, run: slow },
  buffer: {
    title: 'Stalled branch',
    method:
      'A second sink, behind a buffer, stops taking results. Latency is from the client back to the client.',
    run: stalledBuffer,
  },
};
