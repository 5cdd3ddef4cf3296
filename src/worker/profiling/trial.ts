// Measures one implementation over its input in several rounds, each with a new task. The best round counts, since
// the first pays for compiling, and any may be disturbed.
import { performance } from 'node:perf_hooks';
import { mainThreadCpuMs, waitedForCoresMs } from '../../platform/threads.js';
import type { Profile } from '../../selection/profile.js';
import { allowedImplementations } from '../../runtime/implementations.js';
import { sizeOf, Tuple } from '../../runtime/tuple.js';
import { ProfiledTask, type ProfileTarget } from './profiled-task.js';

const MAX_ROUNDS = 12;
/** An implementation that is measured as too slow is never chosen, and so never corrected. */
const ROUNDS_FOR_A_CHOICE = 5;
/** No round begins after this many times the trial's length. */
const MAX_OVERRUN = 12;
/** Memory is rounded down to this unit, since less is the noise of compiling. */
const RAM_UNIT = 2 ** 20;

type Times = Pick<Profile, 'serviceMs' | 'cpuMs' | 'mainThreadMs'>;

interface Round {
  times: Times;
  handled: number;
  outputs: Tuple[];
  heldBytes: number;
}

export const meanSize = (tuples: readonly Tuple[]): number =>
  tuples.reduce((sum, { value }) => sum + sizeOf(value), 0) / Math.max(1, tuples.length);

function cpuSoFar(): { all: number; main: number } {
  const { user, system } = process.cpuUsage();
  return {
    all: (user + system) / 1_000,
    main: mainThreadCpuMs() ?? performance.eventLoopUtilization().active,
  };
}

/** Times work as it would go on an idle machine, even though other programs are starting beside it. */
function startStopwatch(): (work: { wasAsync: boolean }) => Times {
  const waitedBefore = waitedForCoresMs();
  const before = cpuSoFar();
  const start = performance.now();
  return ({ wasAsync }) => {
    const wallMs = performance.now() - start;
    const after = cpuSoFar();
    const cpuMs = after.all - before.all;
    const mainThreadMs = Math.min(wallMs, cpuMs, after.main - before.main);
    // What other threads did meanwhile was the compiler's work, and not the operator's.
    if (!wasAsync) return { serviceMs: mainThreadMs, cpuMs: mainThreadMs, mainThreadMs };
    const unhinderedMs = wallMs - Math.max(0, waitedForCoresMs() - waitedBefore);
    return { serviceMs: Math.max(unhinderedMs, Math.min(wallMs, cpuMs)), cpuMs, mainThreadMs };
  };
}

function usedBytes(): number {
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

/** Measures the memory that a new task holds. Collecting garbage is slow, so it is done only if that may be large. */
function openAndWeigh(open: () => ProfiledTask): { task: ProfiledTask; heldBytes: number } {
  const before = usedBytes();
  const task = open();
  if (usedBytes() - before >= RAM_UNIT) globalThis.gc?.();
  return { task, heldBytes: Math.floor(Math.max(0, usedBytes() - before) / RAM_UNIT) * RAM_UNIT };
}

async function runRound(target: ProfileTarget, inputs: readonly Tuple[], limitMs: number): Promise<Round> {
  const end = new AbortController();
  let problem: string | undefined;
  try {
    const { task, heldBytes } = openAndWeigh(
      () => new ProfiledTask(target, end.signal, (found) => (problem ??= found)),
    );
    if (problem !== undefined) throw new Error(problem);
    const stop = startStopwatch();
    const deadline = performance.now() + limitMs;
    let handled = 0;
    for (const { value, key, origin, branch } of inputs) {
      const work = task.handle(new Tuple(value, key, origin, branch));
      if (work) await work;
      if (++handled > task.meter.failed && performance.now() > deadline) break;
    }
    await task.finish(inputs[handled - 1]!.origin.at);
    const times = stop({ wasAsync: task.wasAsync });
    if (task.meter.failed >= handled) throw new Error(`it rejected every sample: ${problem}`);
    return { times, handled, outputs: task.outputs, heldBytes };
  } finally {
    end.abort();
  }
}

/** The implementation must be loaded, and there must be input. */
export async function runTrial(
  target: ProfileTarget,
  inputs: readonly Tuple[],
  trialMs: number,
): Promise<{ profile: Profile; outputs: Tuple[] }> {
  const start = performance.now();
  const spent = (): number => (performance.now() - start) / trialMs;
  const first = await runRound(target, inputs, trialMs);
  const used = inputs.slice(0, first.handled);
  let { times, heldBytes } = first;
  const wanted = allowedImplementations(target.step).length > 1 ? ROUNDS_FOR_A_CHOICE : 2;
  for (let round = 1; round < MAX_ROUNDS && spent() < (round < wanted ? MAX_OVERRUN : 1); round++) {
    // An operator that changes its input in place may fail on seeing it again.
    const next = await runRound(target, used, Infinity).catch(() => first);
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
