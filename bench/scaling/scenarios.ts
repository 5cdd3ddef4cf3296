export interface Scenario {
  name: string;
  step: { waitMs?: number; computeMs?: number; effects?: boolean; addsBytes?: number };
  /** Readings a second, before and after the rise. */
  rates: [number, number];
  sensors: number;
  /** The number of local nodes. */
  nodes: number;
  /** Puts a link of this bandwidth after the step, between two nodes. */
  mbps?: number;
}

/** A fourfold rise that more instances can take. */
export const CURABLE: Scenario[] = [
  { name: 'waits 20 ms', step: { waitMs: 20 }, rates: [35, 140], sensors: 100, nodes: 1 },
  { name: 'waits 5 ms', step: { waitMs: 5 }, rates: [120, 480], sensors: 1_000, nodes: 3 },
  { name: 'computes 5 ms', step: { computeMs: 5 }, rates: [65, 260], sensors: 100, nodes: 2 },
];

/** Overloads that no rescaling may or can cure, by the cause that health must give. */
export const INCURABLE: (Scenario & { cause: string })[] = [
  {
    name: 'a 20 ms lookup with effects',
    step: { waitMs: 20, effects: true },
    rates: [42, 70],
    sensors: 100,
    nodes: 1,
    cause: 'calls',
  },
  {
    name: 'a 20 ms lookup with one key',
    step: { waitMs: 20 },
    rates: [42, 70],
    sensors: 1,
    nodes: 1,
    cause: 'hot-key',
  },
  {
    name: '5 ms of computing on one node',
    step: { computeMs: 5 },
    rates: [65, 260],
    sensors: 100,
    nodes: 1,
    cause: 'main-thread',
  },
  {
    name: '5 kB readings over a 3 Mbit/s link',
    step: { addsBytes: 5_000 },
    rates: [45, 100],
    sensors: 100,
    nodes: 2,
    mbps: 3,
    cause: 'link',
  },
];
