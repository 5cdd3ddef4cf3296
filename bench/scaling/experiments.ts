import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import type { Status } from '../../src/protocol/status.js';
import { tempFile } from '../../test/support/basics.js';
import { NumberedClient } from '../../test/support/numbered.js';
import { startRun } from '../../test/support/run.js';
import { median } from '../support/report.js';
import type { Scenario } from './scenarios.js';

const TOPOLOGY = fileURLToPath(new URL('../../../bench/scaling/topology.ts', import.meta.url));
const PHASE_MS = { before: 10_000, raised: 30_000, named: 10_000, after: 60_000 };
/** Latency is that of the end of the raised load. */
const TAIL_MS = 5_000;

const instancesIn = ({ tasks }: Status): number => tasks.filter(({ operator }) => operator === 'slow').length;
const rescalingsIn = ({ events }: Status) => events.filter(({ kind }) => kind === 'rescale');
const overloadIn = ({ health }: Status) => health.problems.find(({ kind }) => kind === 'overloaded');

/** Starts a run, gives it the first rate for a while, and then raises that. */
async function raiseLoad({ step, rates, sensors, nodes, mbps }: Scenario) {
  const cluster = {
    nodes: [{ id: 'edge' }, { id: 'cloud' }],
    links: [{ from: 'edge', to: 'cloud', delayMs: 10, mbps }],
  };
  const flags = mbps ? ['--cluster', tempFile('cluster.json', cluster)] : ['--nodes', String(nodes)];
  const run = await startRun(TOPOLOGY, flags, {
    env: { BENCH_STEP: JSON.stringify(step) },
  });
  const client = await NumberedClient.connect(run.brokerUrl, { sensors });
  const pace = async (rate: number): Promise<void> => {
    await client.stop();
    client.start({ rate });
  };
  await pace(rates[0]);
  await sleep(PHASE_MS.before);
  const before = await run.status();
  await pace(rates[1]);
  const falseAlarms = before.events.filter(({ kind }) => ['rescale', 'health'].includes(kind)).length;
  return { run, client, pace, falseAlarms, raisedAt: Date.now() };
}

const secondsUntil = (wait: Promise<unknown>, since: number): Promise<number> =>
  wait.then(
    () => (Date.now() - since) / 1_000,
    () => Infinity,
  );

export async function rescaling(scenario: Scenario) {
  const { run, client, pace, falseAlarms, raisedAt } = await raiseLoad(scenario);
  let [layout, settledAt, status] = ['', raisedAt, await run.status()];
  // The last change is complete once every instance runs on its node.
  for (; Date.now() < raisedAt + PHASE_MS.raised; await sleep(200)) {
    status = await run.status();
    const now = JSON.stringify([status.ready, status.tasks.map(({ id, node }) => [id, node])]);
    if (now !== layout) [layout, settledAt] = [now, Date.now()];
  }
  const tail = client.arrivals.filter(({ at }) => at > performance.now() - TAIL_MS);
  await pace(scenario.rates[0]);
  const instances = instancesIn(status);
  const hasShrunk = (later: Status): boolean => later.ready && instancesIn(later) < instances;
  const inSeconds = await secondsUntil(run.until(hasShrunk, PHASE_MS.after), Date.now());
  const { missing, wrong } = await client.finish(PHASE_MS.after);
  const last = await run.status();
  const { waitMs, computeMs } = scenario.step;
  return {
    needed: Math.ceil((scenario.rates[1] * (waitMs ?? computeMs!)) / 1_000),
    instances,
    steps: rescalingsIn(status).length,
    seconds: status.ready ? (settledAt - raisedAt) / 1_000 : Infinity,
    medianMs: median(tail.map(({ latencyMs }) => latencyMs)),
    inSeconds,
    instancesAfter: instancesIn(last),
    flaws: missing + wrong + client.repeats + falseAlarms,
    events: last.events.map(({ time, message }) => `${(time - raisedAt) / 1_000} s: ${message}`),
  };
}

export async function naming(scenario: Scenario) {
  const { run, falseAlarms, raisedAt } = await raiseLoad(scenario);
  const seconds = await secondsUntil(
    run.until((status) => !!overloadIn(status), PHASE_MS.named),
    raisedAt,
  );
  await sleep(raisedAt + PHASE_MS.named - Date.now());
  const status = await run.status();
  return {
    seconds,
    cause: overloadIn(status)?.cause ?? 'none',
    isNodeMarked: status.nodes.some(({ overloaded }) => overloaded),
    flaws: falseAlarms + rescalingsIn(status).length,
    events: status.events.map(({ message }) => message),
  };
}
