// Measures one implementation. It is run over its input several times, each time afresh, and the best round counts:
// the first pays for compiling, and any may be disturbed.
import type { Profile } from '../../selection/profile.js';
import { allowedImplementations } from '../../runtime/implementations.js';
import { sizeOf, Tuple } from '../../runtime/tuple.js';
import { Rig, type Subject } from './rig.js';
import { startStopwatch, type Times } from './stopwatch.js';

const MAX_ROUNDS = 12;
/** An implementation that is measured as too slow is never chosen, and so never corrected. */
const ROUNDS_FOR_A_CHOICE = 5;
/** No round begins after this many times the trial's length. */
const MAX_OVERRUN = 12;
/** Less than this is the noise of compiling. */
const RAM_UNIT = 2 ** 20;

export interface Trial {
  profile: Profile;
  outputs: Tuple[];
}

interface Round {
  times: Times;
  handled: number;
  outputs: Tuple[];
  heldBytes: number;
}

export const meanSize = (tuples: readonly Tuple[]): number =>
  tuples.reduce((sum, { value }) => sum + sizeOf(value), 0) / Math.max(1, tuples.length);

function usedBytes(): number {
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

/** Collecting garbage is slow, so that is done only when something large may be held. */
function heldBy(open: () => Rig): { rig: Rig; heldBytes: number } {
  const before = usedBytes();
  const rig = open();
  if (usedBytes() - before >= RAM_UNIT) globalThis.gc?.();
  return { rig, heldBytes: Math.floor(Math.max(0, usedBytes() - before) / RAM_UNIT) * RAM_UNIT };
}

async function runRound(subject: Subject, inputs: readonly Tuple[], limitMs: number): Promise<Round> {
  const end = new AbortController();
  let problem: string | undefined;
  try {
    const { rig, heldBytes } = heldBy(() => Rig.open(subject, end.signal, (found) => (problem ??= found)));
    if (problem !== undefined) throw new Error(problem);
    const stop = startStopwatch();
    const deadline = performance.now() + limitMs;
    let handled = 0;
    for (const { value, key, origin, branch } of inputs) {
      const work = rig.handle(new Tuple(value, key, origin, branch));
      if (work) await work;
      if (++handled > rig.meter.failed && performance.now() > deadline) break;
    }
    await rig.finish(inputs[handled - 1]!.origin.at);
    const times = stop({ wasAsync: rig.wasAsync });
    if (rig.meter.failed >= handled) throw new Error(`it rejected every sample: ${problem}`);
    return { times, handled, outputs: rig.outputs, heldBytes };
  } finally {
    end.abort();
  }
}

/** The implementation must be loaded, and there must be input. */
export async function runTrial(subject: Subject, inputs: readonly Tuple[], trialMs: number): Promise<Trial> {
  const start = performance.now();
  const spent = (): number => (performance.now() - start) / trialMs;
  const first = await runRound(subject, inputs, trialMs);
  const used = inputs.slice(0, first.handled);
  let { times, heldBytes } = first;
  const wanted = allowedImplementations(subject.step).length > 1 ? ROUNDS_FOR_A_CHOICE : 2;
  for (let round = 1; round < MAX_ROUNDS && spent() < (round < wanted ? MAX_OVERRUN : 1); round++) {
    // An operator that changes its input in place may fail on seeing it again.
    const next = await runRound(subject, used, Infinity).catch(() => first);
    if (next.times.cpuMs + next.times.serviceMs < times.cpuMs + times.serviceMs) times = next.times;
    heldBytes = Math.max(heldBytes, next.heldBytes);
  }
  const profile = {
    serviceMs: times.serviceMs / used.length,
    cpuMs: times.cpuMs / used.length,
    mainThreadMs: times.mainThreadMs / used.length,
    selectivity: first.outputs.length / used.length,
    inputBytes: meanSize(used),
    outputBytes: meanSize(first.outputs),
    ramBytes: heldBytes,
  };
  return { profile, outputs: first.outputs };
}
