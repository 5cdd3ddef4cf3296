/** What one implementation of one step costs for one input tuple, on an otherwise idle device. */
export interface Profile {
  /** From input to output. */
  serviceMs: number;
  /** On all threads. */
  cpuMs: number;
  /** The part of `cpuMs` that is on the main thread. */
  mainThreadMs: number;
  /** Tuples emitted. */
  selectivity: number;
  /** The mean size of the tuples that it was measured on. */
  inputBytes: number;
  /** The mean size of an emitted tuple. */
  outputBytes: number;
  /** What a task that uses it holds, apart from its keyed state. */
  ramBytes: number;
}

/** By step, and then by implementation. What could not be measured is absent. */
export type Profiles = Map<string, Map<string, Profile>>;
