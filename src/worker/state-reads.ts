import type { Clock } from '../platform/clock.js';
import { ownerOf } from '../api/keys.js';
import { OperatorTask } from '../runtime/operator-task.js';
import { groupOfRead, type StateRead, type StateReply } from '../state/query/read.js';
import { answer } from '../state/query/reader.js';
import type { RegionTasks } from './region-tasks.js';

/** Answers a state query from the unit's tasks here. Gives `undefined` unless one of them owns the key group. */
export function readState(
  running: Iterable<RegionTasks>,
  { unit, read }: { unit: string; read: StateRead },
  clock: Clock,
): StateReply | undefined {
  const instances = new Map<number, OperatorTask>();
  let parallelism = 1;
  for (const { tasks } of running) {
    for (const [order, task] of tasks) {
      // A task has its state only once it has an implementation.
      if (order.unit.id !== unit || !(task instanceof OperatorTask) || !task.implementation) continue;
      if (!task.stopped) instances.set(order.instance, task);
      parallelism = order.unit.parallelism;
    }
  }
  const ownerOfGroup = (group: number) => instances.get(ownerOf(group, parallelism));
  if (!ownerOfGroup(groupOfRead(read))) return undefined;
  const reply = answer(read, (group) => ownerOfGroup(group)?.stateReader(), clock);
  const tasks = [...instances.values()];
  // A table that cannot be read stops its task, and looks empty.
  if (tasks.some(({ stopped }) => stopped)) return undefined;
  const isIndexing = 'alerts' in read && read.alerts && tasks.some(({ store }) => !store?.alerts?.isComplete);
  return { ...reply, isBehind: isIndexing || tasks.some(({ hasCaughtUp }) => !hasCaughtUp) };
}
