// Estimates each implementation's cost: its profile, corrected by what is observed while running. The name is the paper's.
import type { AttributedCost, Expectation } from './cpu-attribution.js';
import type { TaskReading } from './observation.js';
import type { Profile, Profiles } from './profile.js';

/** About how many tuples it takes for observations to replace an estimate. */
const LEARNING_TUPLES = 16;
const PEAK_MEMORY_MS = 120_000;
/** Above this input size, cost is taken to grow with size. Below it, the fixed cost of a call dominates. */
const SIZEABLE_BYTES = 1_024;
/** A profile that is wrong by more than this factor points to the input or the device, so the step's other profiles are scaled too. */
const SIGNIFICANT_ERROR = 1.5;

/** An implementation's estimated cost for one input tuple of `inputBytes`. */
export interface Estimate {
  mainThreadMs: number;
  offThreadMs: number;
  /** Time spent waiting, without using a core. */
  waitMs: number;
  inputBytes: number;
  emittedBytes: number;
  /** How many cores it uses at once. */
  threads: number;
  ramBytes: number;
  /** Its highest recent CPU time, as a multiple of the present one. */
  peak: number;
  /** How many tuples it has been observed on. */
  tuples: number;
}

export const cpuMsOf = (estimate: Estimate): number => estimate.mainThreadMs + estimate.offThreadMs;

export function estimateOf(profile: Profile): Estimate {
  const { serviceMs, cpuMs, mainThreadMs, inputBytes, ramBytes } = profile;
  return {
    mainThreadMs,
    offThreadMs: Math.max(0, cpuMs - mainThreadMs),
    waitMs: Math.max(0, serviceMs - cpuMs),
    inputBytes,
    emittedBytes: profile.selectivity * profile.outputBytes,
    threads: cpuMs > serviceMs && serviceMs > 0 ? cpuMs / serviceMs : 1,
    ramBytes,
    peak: 1,
    tuples: 0,
  };
}

function scaled(estimate: Estimate, cpu: number, bytes: number): Estimate {
  const { mainThreadMs, offThreadMs, emittedBytes } = estimate;
  return {
    ...estimate,
    mainThreadMs: mainThreadMs * cpu,
    offThreadMs: offThreadMs * cpu,
    emittedBytes: emittedBytes * bytes,
  };
}

function resized(estimate: Estimate, inputBytes = estimate.inputBytes): Estimate {
  const growth = Math.max(inputBytes, SIZEABLE_BYTES) / Math.max(estimate.inputBytes, SIZEABLE_BYTES);
  return { ...scaled(estimate, growth, growth), inputBytes };
}

function significantError(observed: number, profiled: number): number {
  const error = observed > 0 && profiled > 0 ? observed / profiled : 1;
  return Math.max(error, 1 / error) > SIGNIFICANT_ERROR ? error : 1;
}

interface StepEstimates {
  inputBytes: number;
  learned: Map<string, Estimate>;
  /** Observed cost over profiled cost, for the implementation that ran last. */
  error: { cpu: number; bytes: number };
}

export class Classifier {
  private readonly steps = new Map<string, StepEstimates>();
  /** By step and implementation. It is infinite for one that has run without a limit. */
  private readonly concurrencies = new Map<string, number>();

  constructor(private readonly profiles: Profiles) {}

  isProfiled(step: string): boolean {
    return this.profiles.has(step);
  }

  /** The estimate at the step's current input size, or `undefined` if it has been neither profiled nor run. */
  estimate(step: string, implementation: string): Estimate | undefined {
    const known = this.steps.get(step);
    const learned = known?.learned.get(implementation);
    if (learned) return resized(learned, known!.inputBytes);
    const profiled = this.profiled(step, implementation);
    return profiled && known ? scaled(profiled, known.error.cpu, known.error.bytes) : profiled;
  }

  /** Uses the profiled wait: the learned wait is derived from CPU attribution, so it must not feed back into it. */
  readonly expectation: Expectation = (step, implementation) => {
    const estimate = this.estimate(step, implementation);
    return estimate && { ...estimate, waitMs: this.profiled(step, implementation)?.waitMs ?? 0 };
  };

  /** Wall time teaches how long a call waits only while `hasSpareCores`. Otherwise it includes waiting for a core. */
  learn({ step, implementation, newTuples, observed }: AttributedCost, hasSpareCores: boolean): void {
    const known = this.steps.get(step) ?? {
      inputBytes: observed.inputBytes,
      learned: new Map<string, Estimate>(),
      error: { cpu: 1, bytes: 1 },
    };
    this.steps.set(step, known);
    const weight = 1 - Math.exp(-newTuples / LEARNING_TUPLES);
    const towards = (prior: number, seen: number): number => prior + (seen - prior) * weight;
    known.inputBytes = towards(known.inputBytes, observed.inputBytes);

    const waitMs = Math.max(0, observed.asyncMs - observed.offThreadMs);
    const first = {
      ...observed,
      waitMs: hasSpareCores ? waitMs : 0,
      threads: 1,
      ramBytes: 0,
      peak: 1,
      tuples: 0,
    };
    const prior = resized(this.estimate(step, implementation) ?? first, observed.inputBytes);
    const profiled = this.profiled(step, implementation);
    // For an implementation that computes, the rest of its wall time is queueing.
    const mayWait = !profiled || profiled.waitMs > cpuMsOf(profiled);
    const next = {
      ...prior,
      tuples: prior.tuples + newTuples,
      mainThreadMs: towards(prior.mainThreadMs, observed.mainThreadMs),
      offThreadMs: towards(prior.offThreadMs, observed.offThreadMs),
      emittedBytes: towards(prior.emittedBytes, observed.emittedBytes),
      waitMs: hasSpareCores && mayWait ? towards(prior.waitMs, waitMs) : prior.waitMs,
    };
    // Peaks count only once the estimate has converged. Before that, an error in the profile would look like a peak.
    const highest = next.tuples > 4 * LEARNING_TUPLES ? prior.peak * cpuMsOf(prior) : 0;
    next.peak = Math.max(1, highest / (cpuMsOf(next) || Infinity));
    known.learned.set(implementation, next);
    if (!profiled) return;
    const now = resized(next, known.inputBytes);
    known.error = {
      cpu: significantError(cpuMsOf(now), cpuMsOf(profiled)),
      bytes: significantError(now.emittedBytes, profiled.emittedBytes),
    };
  }

  /** The limit on calls in flight, if the implementation has run. */
  concurrencyOf(step: string, implementation: string): number | undefined {
    return this.concurrencies.get(`${step}/${implementation}`);
  }

  learnConcurrency({ step, implementation, concurrency = Infinity }: TaskReading): void {
    this.concurrencies.set(`${step}/${implementation}`, concurrency);
  }

  /** Decays the remembered peaks. */
  age(ms: number): void {
    for (const { learned } of this.steps.values()) {
      for (const estimate of learned.values()) estimate.peak **= Math.exp(-ms / PEAK_MEMORY_MS);
    }
  }

  private profiled(step: string, implementation: string): Estimate | undefined {
    const profile = this.profiles.get(step)?.get(implementation);
    return profile && resized(estimateOf(profile), this.steps.get(step)?.inputBytes);
  }
}
