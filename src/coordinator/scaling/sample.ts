// One running region's part of the nodes' latest reports.
import { sum } from '../../platform/collections.js';
import type { KeySample } from '../../protocol/keys.js';
import type { TaskActivity } from '../../protocol/reports.js';
import { hasLog, type Region, taskIdsOf, type Unit, unitsOf } from '../../api/execution-graph.js';
import type { Member } from '../membership/member.js';

export interface TaskSample extends TaskActivity {
  node: string;
  keySample?: KeySample;
}

export interface RegionSample {
  /** By unit id, and then by instance. */
  tasks: Map<string, TaskSample[]>;
  /** Tuples a second that reach the region's logs. */
  offered: number;
  /** Tuples in the region's logs and queues. */
  waiting: number;
  /** By node: the share of its main thread that all its tasks use, and the cores that its process uses. */
  nodes: Map<string, { threadUse: number; cores: number }>;
}

/** The units that do a region's work. A buffer that it writes reports only its reading side. */
export const stepsOf = ({ body }: Region): Unit[] => body.filter((unit) => !hasLog(unit));

/** The nodes that run a region, or `undefined` unless each of its tasks has reported from where it should be. */
export function hostsOf(
  region: Region,
  hostOf: (task: string) => Member | undefined,
): Set<Member> | undefined {
  const tasks = unitsOf(region).flatMap(taskIdsOf);
  const hasReported = (task: string): boolean =>
    hostOf(task)?.state === 'up' && !!hostOf(task)!.work?.activity.has(task);
  return tasks.every(hasReported) ? new Set(tasks.map((task) => hostOf(task)!)) : undefined;
}

export function sampleOf(
  region: Region,
  hosts: Set<Member>,
  hostOf: (task: string) => Member | undefined,
): RegionSample {
  const sampleTask = (task: string): TaskSample => {
    const { id, work } = hostOf(task)!;
    return {
      ...work!.activity.get(task)!,
      latest: undefined,
      node: id,
      keySample: work!.keys.get(task)?.sample,
    };
  };
  const tasks = new Map(
    [...region.heads, ...stepsOf(region)].map((unit) => [unit.id, taskIdsOf(unit).map(sampleTask)]),
  );
  const logs = [...hosts].flatMap(({ work }) => work!.logs.filter(({ id }) => tasks.has(id)));
  const coresOf = ({ report, hello }: Member): number =>
    ((report?.cpu?.own ?? 0) / 100) * hello!.machine.cores;
  return {
    tasks,
    offered: sum(region.heads, ({ id }) => tasks.get(id)![0]!.inputRate),
    waiting: sum(logs, ({ backlog }) => backlog) + sum([...tasks.values()].flat(), ({ queued }) => queued),
    nodes: new Map(
      [...hosts].map((host) => [host.id, { threadUse: host.mainThreadShare, cores: coresOf(host) }]),
    ),
  };
}
