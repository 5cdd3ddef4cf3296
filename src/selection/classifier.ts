// The profiles, corrected by what is observed while running.
import type { Account, Expectation } from './accounts.js';
import type { Profile, Profiles } from './profile.js';

/** About how many tuples it takes for observations to replace a belief. */
const LEARNING_TUPLES = 16;
const PEAK_MEMORY_MS = 120_000;
/** Costs follow the size of the input from here up. Below it, they are mostly for the call. */
const SIZEABLE_BYTES = 1_024;
/** A profile that is out by more than this says something of the input or the device, and so of its siblings. */
const TELLING_ERROR = 1.5;

/** For one input tuple of `inputBytes`. */
export interface Estimate {
  mainThreadMs: number;
  offThreadMs: number;
  /** Time in which it uses no core. */
  waitMs: number;
  inputBytes: number;
  emittedBytes: number;
  /** How many cores it uses at once. */
  threads: number;
  ramBytes: number;
  /** Its highest recent CPU time, as a multiple of the present one. */
  peak: number;
  /** How many it has been observed on. */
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

function telling(observed: number, profiled: number): number {
  const error = observed > 0 && profiled > 0 ? observed / profiled : 1;
  return Math.max(error, 1 / error) > TELLING_ERROR ? error : 1;
}

interface StepNotes {
  inputBytes: number;
  learned: Map<string, Estimate>;
  /** How far out the profile of the implementation that last ran has proved. */
  error: { cpu: number; bytes: number };
}

export class Classifier {
  private readonly notes = new Map<string, StepNotes>();

  constructor(private readonly profiles: Profiles) {}

  isProfiled(step: string): boolean {
    return this.profiles.has(step);
  }

  /** At the step's present input. Gives `undefined` for what has been neither profiled nor run. */
  estimate(step: string, implementation: string): Estimate | undefined {
    const notes = this.notes.get(step);
    const learned = notes?.learned.get(implementation);
    if (learned) return resized(learned, notes!.inputBytes);
    const profiled = this.profiled(step, implementation);
    return profiled && notes ? scaled(profiled, notes.error.cpu, notes.error.bytes) : profiled;
  }

  /** A learned wait is what was left over from sharing out CPU time, so it must not steer that sharing. */
  readonly expectation: Expectation = (step, implementation) => {
    const estimate = this.estimate(step, implementation);
    return estimate && { ...estimate, waitMs: this.profiled(step, implementation)?.waitMs ?? 0 };
  };

  /** `calm` says that there are cores to spare, so that wall time is not spent waiting for one. */
  learn({ step, implementation, fresh, observed }: Account, calm: boolean): void {
    const notes = this.notes.get(step) ?? {
      inputBytes: observed.inputBytes,
      learned: new Map<string, Estimate>(),
      error: { cpu: 1, bytes: 1 },
    };
    this.notes.set(step, notes);
    const weight = 1 - Math.exp(-fresh / LEARNING_TUPLES);
    const towards = (belief: number, seen: number): number => belief + (seen - belief) * weight;
    notes.inputBytes = towards(notes.inputBytes, observed.inputBytes);

    const waitMs = Math.max(0, observed.asyncMs - observed.offThreadMs);
    const first = { ...observed, waitMs: calm ? waitMs : 0, threads: 1, ramBytes: 0, peak: 1, tuples: 0 };
    const belief = resized(this.estimate(step, implementation) ?? first, observed.inputBytes);
    const profiled = this.profiled(step, implementation);
    // For an implementation that computes, the rest of its wall time is queueing.
    const mayWait = !profiled || profiled.waitMs > cpuMsOf(profiled);
    const next = {
      ...belief,
      tuples: belief.tuples + fresh,
      mainThreadMs: towards(belief.mainThreadMs, observed.mainThreadMs),
      offThreadMs: towards(belief.offThreadMs, observed.offThreadMs),
      emittedBytes: towards(belief.emittedBytes, observed.emittedBytes),
      waitMs: calm && mayWait ? towards(belief.waitMs, waitMs) : belief.waitMs,
    };
    // While a profile is being corrected, its error would pass for a peak.
    const highest = next.tuples > 4 * LEARNING_TUPLES ? belief.peak * cpuMsOf(belief) : 0;
    next.peak = Math.max(1, highest / (cpuMsOf(next) || Infinity));
    notes.learned.set(implementation, next);
    if (!profiled) return;
    const now = resized(next, notes.inputBytes);
    notes.error = {
      cpu: telling(cpuMsOf(now), cpuMsOf(profiled)),
      bytes: telling(now.emittedBytes, profiled.emittedBytes),
    };
  }

  /** Lets peaks fade. */
  age(ms: number): void {
    for (const { learned } of this.notes.values()) {
      for (const estimate of learned.values()) estimate.peak **= Math.exp(-ms / PEAK_MEMORY_MS);
    }
  }

  private profiled(step: string, implementation: string): Estimate | undefined {
    const profile = this.profiles.get(step)?.get(implementation);
    return profile && resized(estimateOf(profile), this.notes.get(step)?.inputBytes);
  }
}
