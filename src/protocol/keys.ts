// What a node tells the scaler about the keys of its tasks.

export interface KeyReport {
  /** What the task has done that may tie one key's results to other keys, such as "uses state.common()". */
  crossesKeys?: string;
  /** Recent input, from a task that is busy or has been scaled out. */
  sample?: KeySample;
}

export interface KeySample {
  /** The key group of each sampled tuple. */
  groups: Uint8Array;
  /** The most frequent key, shortened, and how many of the tuples had it. */
  hottest: { key: string; count: number };
}
