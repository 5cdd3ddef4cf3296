// Which operator tasks run on this node, what feeds each, and where its output goes.
import { ensure } from '../../platform/collections.js';
import type { Feed, TaskReading } from '../../selection/observation.js';
import type { OperatorTask } from '../../runtime/operator-task.js';
import type { TaskSpec } from '../../runtime/wiring.js';
import { WatchedTask } from './watched-task.js';

/** What selection needs of a source's or a buffer's log. */
export interface LogProgress {
  readonly highWaterMark: number;
  readonly reader: { readonly position: number } | undefined;
}

type Uplink = TaskReading['uplink'];

const unitOf = (task: string): string => task.slice(0, task.lastIndexOf('#'));

function memoized<T>(work: (watched: WatchedTask) => T): (watched: WatchedTask) => T {
  const known = new Map<WatchedTask, T>();
  return (watched) => ensure(known, watched, () => work(watched));
}

export class WatchedTasks {
  readonly tasks = new Map<string, WatchedTask>();
  /** By step: the implementations that have failed on this node. */
  private readonly broken = new Map<string, Set<string>>();

  constructor(private readonly logs: ReadonlyMap<string, LogProgress>) {}

  add(task: OperatorTask, spec: TaskSpec): WatchedTask {
    const { tasks, broken } = this;
    const { name } = task.step;
    const watched = new WatchedTask(
      task,
      spec,
      ensure(broken, name, () => new Set<string>()),
    );
    tasks.set(spec.id, watched);
    task.host.context.signal.addEventListener('abort', () => {
      if (tasks.get(spec.id) === watched) tasks.delete(spec.id);
    });
    return watched;
  }

  /** Changes whenever any tuple comes. */
  get traffic(): number {
    let count = 0;
    for (const { task } of this.tasks.values()) count += task.meter.received;
    for (const { highWaterMark } of this.logs.values()) count += highWaterMark;
    return count;
  }

  read({ weighState }: { weighState: boolean }): TaskReading[] {
    const logsOf: (watched: WatchedTask) => Set<LogProgress> | undefined = memoized(({ spec }) => {
      const found = new Set<LogProgress>();
      for (const { from, peer } of spec.inputs) {
        const [log, upstream] = [this.logs.get(unitOf(from)), this.tasks.get(from)];
        const logs = upstream ? logsOf(upstream) : log && [log];
        if (peer || !logs) return undefined;
        for (const each of logs) found.add(each);
      }
      return found;
    });
    const uplinkOf: (watched: WatchedTask) => Uplink = memoized(({ spec }) => {
      const uplink = { direct: 0, eventual: 0 };
      for (const { channels } of spec.outputs) {
        for (const { to } of channels) {
          // What goes to another node, a sink or a buffer counts as leaving this node.
          const next = this.tasks.get(to);
          if (!next) uplink.direct += 1 / channels.length;
          uplink.eventual += (next ? sizeRatioOf(next.task) * uplinkOf(next).eventual : 1) / channels.length;
        }
      }
      return uplink;
    });
    return [...this.tasks].map(([id, watched]) => {
      const { task } = watched;
      return {
        id,
        step: task.step.name,
        implementation: task.implementation,
        candidates: watched.candidates(weighState),
        arrived: task.meter.received + task.queued,
        feed: feedOf(logsOf(watched)),
        uplink: uplinkOf(watched),
      };
    });
  }
}

function sizeRatioOf({ meter }: OperatorTask): number {
  return meter.bytesIn > 0 && meter.bytesOut > 0 ? meter.bytesOut / meter.bytesIn : 1;
}

function feedOf(logs: Set<LogProgress> | undefined): Feed | undefined {
  if (!logs) return undefined;
  const feed = { accepted: 0, read: 0 };
  for (const { highWaterMark, reader } of logs) {
    feed.accepted += highWaterMark;
    feed.read += Math.min(highWaterMark, reader?.position ?? highWaterMark);
  }
  return feed;
}
