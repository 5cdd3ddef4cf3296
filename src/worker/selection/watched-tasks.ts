// Which operator tasks run on this node, what feeds each, and where its output goes.
import { ensure } from '../../platform/collections.js';
import { UPLINK } from '../../selection/link-load.js';
import type { Feed, Output, TaskReading } from '../../selection/observation.js';
import type { OperatorTask } from '../../runtime/operator-task.js';
import type { TaskSpec } from '../../runtime/wiring.js';
import type { Route } from './outbound-links.js';
import { WatchedTask } from './watched-task.js';

/** What selection needs of a source's or a buffer's log. */
export interface LogProgress {
  readonly highWaterMark: number;
  readonly reader: { readonly position: number } | undefined;
}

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

  read(routes: readonly Route[], { weighState }: { weighState: boolean }): TaskReading[] {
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
    const outputsOf = this.outputsOver(routes);
    return [...this.tasks].map(([id, watched]) => {
      const { task, spec } = watched;
      return {
        id,
        step: task.step.name,
        implementation: task.implementation,
        candidates: watched.candidates(weighState),
        arrived: task.meter.received + task.queued,
        feed: feedOf(logsOf(watched)),
        queued: task.queued,
        concurrency: task.concurrency,
        arrivalVariability: task.arrivalVariability,
        serviceVariability: task.serviceVariability,
        outsideShare: spec.inputs.filter(({ from }) => !this.tasks.has(from)).length / spec.inputs.length,
        emittedBytes: task.meter.bytesOut,
        outputs: spec.outputs.flatMap(({ channels }) =>
          channels.flatMap(({ to }) => outputsOf(to, 1 / channels.length)),
        ),
      };
    });
  }

  /** Returns where a share of some output goes, if it is sent to the task `to`. A buffer's output is followed over links. */
  private outputsOver(routes: readonly Route[]): (to: string, share: number) => Output[] {
    const flows = routes.flatMap(({ flows, links }) =>
      [...flows].map(({ from, to }) => ({ from, to, links: links.map(({ name }) => name) })),
    );
    const linksTo = new Map(flows.map(({ to, links }) => [to, links]));
    return (to, share) => {
      if (this.tasks.has(to)) return [{ share, to, links: [] }];
      const onward = flows.filter(({ from }) => from === to);
      // What goes to another node, a sink or a buffer counts as leaving by the uplink.
      return [
        { share, links: [UPLINK, ...(linksTo.get(to) ?? [])] },
        ...onward.map((flow) => ({
          share: share / onward.filter((other) => unitOf(other.to) === unitOf(flow.to)).length,
          links: flow.links,
        })),
      ];
    };
  }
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
