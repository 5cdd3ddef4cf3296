import { sum } from '../platform/collections.js';
import type { TaskActivity } from './reports.js';

/** What some tasks use of their node. */
export interface NodeUse {
  tasks: number;
  /** The share of the time that they keep the main thread busy. */
  mainThread: number;
}

export const useOf = (tasks: readonly TaskActivity[]): NodeUse => ({
  tasks: tasks.length,
  mainThread: sum(tasks, ({ syncMs, inputRate }) => syncMs * inputRate) / 1_000,
});
