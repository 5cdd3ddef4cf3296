// One trial: a fixed number of frames at a fixed pace, through the real tasks, under the node's real selector.
import { ResourceMonitor } from '../../src/worker/resources/monitor.js';
import { LiveSelector } from '../../src/worker/selection/live-selector.js';
import { deferred } from '../../src/platform/async.js';
import { pause, systemClock as clock } from '../../src/platform/clock.js';
import type { Findings } from '../../src/worker/profiling/findings.js';
import type { Limits } from '../../src/selection/observation.js';
import type { Topology } from '../../src/api/graph.js';
import { Chain } from './chain.js';
import { UplinkSender } from './uplink.js';

export interface Phase {
  /** Frames a second. */
  rate: number;
  frames: number;
}

export interface TrialPlan {
  phases: Phase[];
  /** By step. The selector chooses for the others. */
  pins: Record<string, string>;
  limits: Limits;
  /** The shaped links that share the sealed frames. With none, a frame is delivered once it is sealed. */
  ports: number[];
}

export interface Frame {
  phase: number;
  dueAt: number;
  sealedAt: number;
  deliveredAt: number;
}

export interface TrialResult {
  /** In the order in which they were delivered. Every one is there. */
  frames: Frame[];
  /** `cpu` is the percentage of the cores that all programs used. */
  phases: { startedAt: number; cpu: number; inUse: string[] }[];
  switches: { at: number; message: string }[];
}

export interface Bench {
  topology: Topology;
  findings: Findings;
  /** What the source gives, to be repeated. */
  inputs: unknown[];
}

export async function runTrial({ topology, findings, inputs }: Bench, plan: TrialPlan): Promise<TrialResult> {
  const result: TrialResult = { frames: [], phases: [], switches: [] };
  const phaseOf = plan.phases.flatMap(({ frames }, phase) => Array<number>(frames).fill(phase));
  const finished = deferred();
  finished.promise.catch(() => {});
  const newest = new Map<string, number>();
  const uplink = new UplinkSender(plan.ports);
  const chain = new Chain(topology, {
    onFailure: finished.reject,
    onResult({ value, key, origin: { at, position } }) {
      if (position <= (newest.get(key) ?? -1))
        finished.reject(`frame ${position} is repeated or out of order`);
      newest.set(key, position);
      const frame = { phase: phaseOf[position]!, dueAt: at, sealedAt: clock.monotonic() };
      uplink.send(value as Uint8Array, () => {
        if (result.frames.push({ ...frame, deliveredAt: clock.monotonic() }) === phaseOf.length)
          finished.resolve();
      });
    },
  });
  await chain.start(plan.pins);

  const [selectorsMonitor, monitor] = [new ResourceMonitor(), new ResourceMonitor()];
  const selector = new LiveSelector({
    policy: 'mmkp',
    clock,
    logs: new Map([[topology.steps[0]!.name, chain]]),
    sample: () => selectorsMonitor.sample(),
    profile: () => ({ findings, done: Promise.resolve() }),
    limits: () => plan.limits,
    routes: () => [],
    notice: ({ message }) => result.switches.push({ at: clock.monotonic(), message }),
  });
  for (const [task, spec] of chain.operators) selector.watch(task, spec);

  try {
    // A frame is stamped with the time at which it was due, so a late timer hides no delay.
    let dueAt = clock.monotonic();
    for (const { rate, frames } of plan.phases) {
      const startedAt = dueAt;
      for (let frame = 0; frame < frames; frame++) {
        chain.accept(inputs[chain.highWaterMark % inputs.length], dueAt);
        dueAt += 1_000 / rate;
        while (clock.monotonic() < dueAt) await pause(clock, dueAt - clock.monotonic());
      }
      const { own, others, limit } = monitor.sample().cpu;
      const choosers = [...chain.operators.keys()].filter(({ step }) => step.parallelism > 1);
      const inUse = choosers.map(({ implementation }) => implementation);
      result.phases.push({ startedAt, cpu: (100 * (own + others)) / limit, inUse });
    }
    await finished.promise;
    return result;
  } finally {
    selector.close();
    chain.stop();
    uplink.close();
  }
}
