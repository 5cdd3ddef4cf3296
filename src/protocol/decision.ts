// Why the engine made a move, a switch or a rescaling, and what came of it. Part of the status and of the history.

/** A `share` is 1 for all of something. */
export type Unit = 'ms' | 'perSecond' | 'share' | 'bytes';

/** One of the figures that a decision was made on. */
export interface Figure {
  name: string;
  value: number;
  unit: Unit;
}

/** Something that a decision is predicted to change. */
export interface Effect {
  /**
   * A sink's median `latency` in ms; a task's `serviceTime` in ms or `output` in bytes, for each input; or the `load`
   * on a step's busiest instance, as a share of what it can take.
   */
  metric: 'latency' | 'serviceTime' | 'output' | 'load';
  /** The sink, task or step. */
  subject: string;
  /** What the engine's model gave without the change, and with it. */
  before: number;
  predicted: number;
  /** Absent until it has been measured. Null if no tuple came, or another change or a stop came first. */
  measured?: number | null;
}

export interface Decision {
  figures: Figure[];
  effects: Effect[];
}
