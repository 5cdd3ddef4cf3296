// Each experiment sends numbered readings at 1,000 a second, and checks every result.
import { rmSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { RunProcess } from '../support/freshet.js';
import type { NumberedClient } from '../support/numbered.js';
import { watchUsage } from '../support/usage.js';
import { withRig } from './rig.js';

export interface Finding {
  measure: string;
  value: number;
  unit: string;
  /** What it should not exceed. */
  limit?: number;
}

export type Experiment = (options: { outageMs: number }) => Promise<Finding[]>;

const LONG_QUEUE = ['max_queued_messages 1000000'];
/** Results between two faults. They cover a checkpoint. */
const CALM = 3_000;
const RECOVERY_MS = 3_000;
const MOVE_MS = 500;
const PATIENCE_MS = 10_000;
/** Memory counts as flat if it grows by no more than this in the second half of an outage. */
const FLAT_PERCENT = 5;

async function flaws(client: NumberedClient): Promise<Finding> {
  const { missing, wrong, differing } = await client.finish(PATIENCE_MS);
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

async function pidsOf(run: RunProcess): Promise<number[]> {
  return [run.pid, ...(await run.status()).nodes.map(({ pid }) => pid!)];
}

/** Waits out an outage, and watches the memory of all of the run's processes. */
async function memoryOver(ms: number, run: RunProcess): Promise<Finding[]> {
  const usage = watchUsage(await pidsOf(run));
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

/** Call it when an outage has ended. It stops sending, and times the backlog. */
async function catchUp(client: NumberedClient): Promise<Finding[]> {
  const first = client.answered;
  const outcome = await flaws(client);
  const backlog = client.arrivals.slice(first);
  const seconds = (backlog.at(-1)!.at - backlog[0]!.at) / 1_000;
  return [{ measure: 'Catching up', value: backlog.length / seconds, unit: 'results/s' }, outcome];
}

const deaths: Experiment = () =>
  withRig(LONG_QUEUE, async ({ client, start }) => {
    const run = await start();
    client.start();
    await client.more(CALM);
    const findings: Finding[] = [];
    for (const node of ['edge', 'fog', 'cloud']) {
      const value = await pauseAfter(client, () => run.signalNode(node, 'SIGKILL'));
      findings.push({ measure: `No results after ${node} dies`, value, unit: 'ms', limit: RECOVERY_MS });
    }
    const value = await pauseAfter(client, async () => {
      for (const pid of (await pidsOf(run)).reverse()) process.kill(pid, 'SIGKILL');
      await run.exited;
      await start();
    });
    return [
      ...findings,
      { measure: 'No results after all die and restart', value, unit: 'ms' },
      await flaws(client),
    ];
  });

const moves: Experiment = () =>
  withRig([], async ({ client, path, start }) => {
    const placement = path('placement.json');
    const place = (node: string): void => writeFileSync(placement, JSON.stringify({ kalman: node }));
    place('edge');
    const run = await start({ args: ['--placement', placement] });
    client.start();
    await client.more(CALM);
    const findings: Finding[] = [];
    for (const node of ['fog', 'cloud', 'edge']) {
      const move = (): Promise<unknown> => {
        place(node);
        return run.until(
          ({ ready, tasks }) =>
            ready && tasks.some((task) => task.operator === 'kalman' && task.node === node),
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
  });

const brokerRestart: Experiment = () =>
  withRig(['persistence true', ...LONG_QUEUE], async ({ broker, client, start }) => {
    await start();
    // A reading that the client had to send again would be a new one, so it has none in flight.
    await client.send(CALM);
    const value = await pauseAfter(client, async () => {
      await broker.restart();
      await client.subscribe();
      client.start();
    });
    return [{ measure: 'No results', value, unit: 'ms' }, await flaws(client)];
  });

const frozen: Experiment = ({ outageMs }) =>
  withRig([], async ({ client, start }) => {
    const run = await start();
    client.start();
    await client.more(CALM);
    const pid = await run.signalNode('cloud', 'SIGSTOP');
    // A frozen node cannot notice that its run has ended.
    const thaw = (): void => void process.kill(pid, 'SIGCONT');
    process.once('exit', thaw);
    const memory = await memoryOver(outageMs, run);
    process.off('exit', thaw);
    thaw();
    return [...memory, ...(await catchUp(client))];
  });

const slow: Experiment = ({ outageMs }) =>
  withRig([], async ({ client, path, start }) => {
    const slowFile = path('slow');
    const run = await start({ hindrance: { slowFile } });
    client.start();
    await client.more(CALM);
    writeFileSync(slowFile, '');
    const memory = await memoryOver(outageMs, run);
    rmSync(slowFile);
    await client.more(1);
    return [...memory, ...(await catchUp(client))];
  });

const stalledBuffer: Experiment = () =>
  withRig([], async ({ client, path, start }) => {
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
    const archiveStallFile = path('stall');
    const run = await start({ hindrance: { archiveStallFile } });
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
  });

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
  frozen: { title: 'Frozen node', method: `The sink's node gets SIGSTOP. ${ON_DEFAULTS}`, run: frozen },
  slow: { title: 'Slow sink', method: `The sink takes 100 results a second. ${ON_DEFAULTS}`, run: slow },
  buffer: {
    title: 'Stalled branch',
    method:
      'A second sink, behind a buffer, stops taking results. Latency is from the client back to the client.',
    run: stalledBuffer,
  },
};
