import type { KeyReport, KeySample } from '../protocol/keys.js';
import type { TaskActivity } from '../protocol/reports.js';
import { OperatorTask } from '../runtime/operator-task.js';
import { stepOf } from '../api/execution-graph.js';
import type { Topology } from '../api/graph.js';
import { groupOf, NO_KEY, wellFormed } from '../api/keys.js';
import type { RegionTasks } from './region-tasks.js';

const BUSY = 0.5;
const MAX_KEY_LENGTH = 64;

/** By task. A task that keeps up easily, and treats each key by itself, has nothing to report. */
export function keyReports(
  topology: Topology,
  running: readonly RegionTasks[],
  activity: ReadonlyMap<string, TaskActivity>,
): Map<string, KeyReport> {
  const reports = new Map<string, KeyReport>();
  for (const [{ id, unit }, task] of running.flatMap(({ tasks }) => [...tasks])) {
    const { busy, queued } = activity.get(id)!;
    const keys = task.takeSampledKeys();
    const isOfInterest = busy > BUSY || queued > 0 || unit.parallelism > stepOf(topology, unit).parallelism;
    const sample = isOfInterest ? sampleOf(keys.filter((key) => key !== NO_KEY)) : undefined;
    const crossesKeys = task instanceof OperatorTask ? task.crossesKeys : undefined;
    if (sample ?? crossesKeys) reports.set(id, { crossesKeys, sample });
  }
  return reports;
}

function sampleOf(keys: string[]): KeySample | undefined {
  if (keys.length === 0) return undefined;
  const counts = new Map<string, number>();
  for (const key of keys) counts.set(key, (counts.get(key) ?? 0) + 1);
  const [key, count] = [...counts].reduce((most, each) => (each[1] > most[1] ? each : most));
  return {
    groups: Uint8Array.from(keys, groupOf),
    hottest: { key: wellFormed(key.slice(0, MAX_KEY_LENGTH)), count },
  };
}
