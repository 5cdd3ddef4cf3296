import { taskId } from '../api/execution-graph.js';
import type { Clock } from '../platform/clock.js';
import { idleMs } from '../platform/metrics/idle-time.js';
import type { NodeMeters, TaskMeter } from '../protocol/meters.js';
import type { LoadedJob } from './loaded-job.js';
import type { RegionTasks } from './region-tasks.js';

export function readMeters(
  job: LoadedJob | undefined,
  running: readonly RegionTasks[],
  clock: Clock,
): NodeMeters {
  const tasks = new Map<string, TaskMeter>();
  for (const [id, { received, sent, failed, syncMs }] of job?.meters ?? [])
    tasks.set(id, { received, sent, failed, syncMs, queued: 0, inFlight: 0 });
  for (const [id, log] of job?.logs.open ?? []) tasks.get(taskId({ id }, 0))!.queued += log.status().backlog;
  for (const [{ id }, task] of running.flatMap((region) => [...region.tasks])) {
    const meter = tasks.get(id)!;
    meter.queued += task.queued;
    meter.inFlight += Math.max(task.inFlight, task.unfinished);
  }
  return { thread: { at: clock.monotonic(), idleMs: idleMs(clock) }, tasks };
}
