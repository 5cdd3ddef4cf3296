// Cameras on a remote node, behind an undeclared link whose bandwidth steps down and up. Selection and each fixed
// choice run side by side, each with its own broker, link and processes, and get the same frames.
import { setTimeout as sleep } from 'node:timers/promises';
import { cameras } from 'freshet/operators';
import { tempFile } from '../../test/support/basics.js';
import { withCleanup } from '../../test/support/cleanup.js';
import { remote } from '../../test/support/cluster.js';
import { outsideClient } from '../../test/support/mqtt-client.js';
import { startCluster } from '../cluster/common.js';
import { median, type Section } from '../support/report.js';
import { startShapedLink } from './shaped-link.js';

export const SCENARIOS = {
  steps: { mbps: [20, 3, 1.5, 20], fixed: ['jpeg', 'webp', 'avif'] },
  // No codec fits the middle step at full quality.
  quality: { mbps: [20, 0.75, 20], fixed: ['webp-lowest', 'avif', 'avif-low'] },
};
export type LinkScenario = keyof typeof SCENARIOS;

const RATE = 6;
const DELAY_MS = 10;
/** Each step lasts for both. Only frames taken after the settling time count, for every contender. */
const [SETTLING_S, SETTLED_S] = [10, 15];
const STEP_FRAMES = RATE * (SETTLING_S + SETTLED_S);
const DRAIN_MS = 30_000;
const GOAL_MS = 1_000;

const topologyFor = (implementation: string | undefined): string => `
import { topology } from 'freshet';
import { cameras, compressImage, encrypt, fromMqtt, toMqtt } from 'freshet/operators';
import { map } from 'rxjs';
const edge = { on: 'edge', parallelism: 6 };
export default topology('link', (t) => {
  t.source('cameras', fromMqtt('cameras/#'), { on: 'edge' })
    .keyBy((frame) => frame.topic.split('/')[1])
    .pipe('compress', compressImage({ minQuality: 'lowest' }), { ...edge, ...${JSON.stringify({ implementation })} })
    .pipe('encrypt', encrypt(), edge)
    .pipe('name', map(({ name }) => ({ name })), { on: 'cloud' })
    .sink('names', toMqtt(), { on: 'cloud' });
}, { simulate: cameras() });`;

interface Step {
  p95: number;
  /** From the step to the last frame that took over `GOAL_MS`, in seconds. The last second's frames may meet the next step. */
  recoveryS: number;
  /** After the settling time. */
  switches: number;
  formats: string[];
}

interface Outcome {
  steps: Step[];
  /** Over the settled frames of all steps. */
  p95: number;
  lost: number;
  switches: string[];
}

const p95Of = (values: number[]): number =>
  values.toSorted((a, b) => a - b)[Math.ceil(0.95 * values.length) - 1]!;

async function startContender(implementation: string | undefined, mbps: number) {
  const { broker, cluster } = await startCluster();
  const link = await startShapedLink(broker.port, mbps, DELAY_MS);
  cluster.node('edge', ['--broker', `mqtt://127.0.0.1:${link.port}`]);
  const nodes = [{ id: 'cloud' }, ...remote('edge')];
  const run = cluster.run(tempFile('link.ts', topologyFor(implementation)), nodes);
  await run.ready();
  const client = await outsideClient(broker.url, 'freshet/link/out/#');
  const frames: { takenAt: number; ms: number; format?: string }[] = [];
  const switches = new Map<string, number>();
  client.client.on('message', (_, payload) => {
    const { name } = JSON.parse(payload.toString()) as { name: string };
    const frame = frames[Number(/_n(\d+)-/.exec(name)![1])]!;
    frame.ms = Math.min(frame.ms, Date.now() - frame.takenAt);
    frame.format = /([a-z]+\.)?\w+(?=\.sealed$)/.exec(name.replace(/-[0-9a-f]{12}\./, '-'))![0];
  });

  return {
    link,
    isDone: (): boolean => frames.every(({ format }) => format),
    take(topic: string, payload: Uint8Array): void {
      void client.publish(`${topic}/n${frames.push({ takenAt: Date.now(), ms: Infinity }) - 1}`, payload);
    },
    /** The status keeps only the latest events. */
    async readSwitches(): Promise<void> {
      for (const { kind, time: at, message } of (await run.status()).events)
        if (kind === 'switch')
          switches.set(`${((at - frames[0]!.takenAt) / 1_000).toFixed(1)} s: ${message}`, at);
    },
    outcome(): Outcome {
      const steps = Array.from({ length: frames.length / STEP_FRAMES }, (_, n) =>
        frames.slice(n * STEP_FRAMES, (n + 1) * STEP_FRAMES),
      ).map((all) => ({ all, settled: all.slice(RATE * SETTLING_S) }));
      return {
        steps: steps.map(({ all, settled }) => ({
          p95: p95Of(settled.map(({ ms }) => ms)),
          recoveryS: (all.slice(0, -RATE).findLastIndex(({ ms }) => ms > GOAL_MS) + 1) / RATE,
          switches: [...switches.values()].filter(
            (at) => at >= settled[0]!.takenAt && at <= settled.at(-1)!.takenAt,
          ).length,
          formats: settled.flatMap(({ format }) => format ?? []),
        })),
        p95: p95Of(steps.flatMap(({ settled }) => settled.map(({ ms }) => ms))),
        lost: frames.filter(({ format }) => !format).length,
        switches: [...switches.keys()],
      };
    },
  };
}

/** Gives selection's outcome, and then those of the fixed choices. */
async function runOnce(steps: number[], fixed: string[]): Promise<Outcome[]> {
  const next = cameras().start(1);
  const contenders = [];
  for (const pin of [undefined, ...fixed]) contenders.push(await startContender(pin, steps[0]!));
  let dueAt = performance.now();
  for (const mbps of steps) {
    for (const { link } of contenders) link.mbps = mbps;
    for (let frame = 0; frame < STEP_FRAMES; frame++) {
      const { topic, payload } = (await next(0))!;
      // They take turns, so that they do not all compete for a core at the same moment.
      for (const contender of contenders) {
        await sleep(Math.max(0, (dueAt += 1_000 / RATE / contenders.length) - performance.now()));
        contender.take(topic, payload);
      }
    }
    await contenders[0]!.readSwitches();
  }
  while (!contenders.every(({ isDone }) => isDone()) && performance.now() < dueAt + DRAIN_MS)
    await sleep(100);
  return contenders.map((contender) => contender.outcome());
}

function spread(values: number[]): string {
  const [middle, least, most] = [median(values), Math.min(...values), Math.max(...values)].map(Math.round);
  return values.length > 1 ? `${middle} (${least} to ${most})` : String(middle);
}

export async function changingLink(
  name: LinkScenario,
  repetitions: number,
  alone: boolean,
): Promise<Section> {
  const { mbps } = SCENARIOS[name];
  const fixed = alone ? [] : SCENARIOS[name].fixed;
  const runs: Outcome[][] = [];
  while (runs.length < repetitions) runs.push(await withCleanup(() => runOnce(mbps, fixed)));

  const selection = runs.map(([outcome]) => outcome!);
  function latencies(p95: (outcome: Outcome) => number) {
    const [ours, ...others] = runs[0]!.map((_, contender) => runs.map((run) => p95(run[contender]!)));
    const overBest = alone ? undefined : median(ours!) / Math.min(...others.map(median));
    return [overBest, ...[ours!, ...others].map(spread)];
  }
  const stepRows = mbps.map((rate, n) => [
    `${rate} Mbit/s`,
    ...latencies(({ steps }) => steps[n]!.p95),
    [...new Set(selection.flatMap(({ steps }) => steps[n]!.formats))].join(', '),
    Math.max(...selection.map(({ steps }) => steps[n]!.recoveryS)),
  ]);
  const steps = selection.flatMap((outcome) => outcome.steps);
  const total = (counts: number[]): number => counts.reduce((a, b) => a + b);
  const none = { bound: 'at most', limit: 0 } as const;
  return {
    title: `A link of ${mbps.join(' → ')} Mbit/s`,
    method:
      `${RATE} frames a second cross a ${DELAY_MS} ms link, which a relay shapes. Each step lasts ${SETTLING_S + SETTLED_S} s, ` +
      `and its first ${SETTLING_S} s do not count. Figures are p95 in ms from camera to subscriber: the median of ${repetitions} run(s), and their range.`,
    header: [
      'Step',
      'Selection ÷ best fixed',
      'Selection',
      ...fixed,
      'Selection used',
      'Last frame over 1 s, s',
    ],
    rows: [...stepRows, ['All', ...latencies(({ p95 }) => p95), undefined, undefined]],
    targets: [
      {
        what: `${name}: worst settled p95, ms`,
        figure: Math.max(...steps.map(({ p95 }) => p95)),
        bound: 'under',
        limit: GOAL_MS,
      },
      { what: `${name}: frames lost`, figure: total(selection.map(({ lost }) => lost)), ...none },
      {
        what: `${name}: switches once settled`,
        figure: total(steps.map(({ switches }) => switches)),
        ...none,
      },
    ],
    samples: runs,
  };
}
