// What a topology's steps cost on one type of device. Nodes measure it, and the planner starts from it.
import type { Profile } from '../selection/profile.js';

export type ImplementationCost = Omit<Profile, 'inputBytes'>;

export interface Costs {
  /** By step, and then by implementation. A step that could not be measured is absent. */
  steps: Map<string, Map<string, ImplementationCost>>;
  /** By source: the mean size of a sample. */
  sourceBytes: Map<string, number>;
}
