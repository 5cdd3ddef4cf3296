import type { Member } from '../membership/member.js';

/** `mainThread` and `cpu` are in cores, and `ram` in MB. A node's tasks share its main thread, and may use others. */
export type Load = Record<'mainThread' | 'cpu' | 'ram', number>;

export const RESOURCES = ['mainThread', 'cpu', 'ram'] as const;

/** A node as placement sees it. */
export interface NodeModel {
  id: string;
  deviceType: string;
  /** Shares the coordinator's machine with the other local nodes. */
  local: boolean;
  cores: number;
  capacity: Load;
  uplinkMbps?: number;
}

/** The capacity that tasks are assumed to get, however much other programs use. */
const GUARANTEED = { cores: 0.25, ram: 64 };
/** The part of a node's capacity that a job is assumed to get, however much the other jobs use. */
const LEAST_SHARE = 0.05;
const UNKNOWN_MACHINE = { cores: 1, memoryBytes: 2 ** 30 };

export const megabytes = (bytes: number): number => bytes / 2 ** 20;

/** The process's CPU time is divided among its jobs by their use of the main thread, and its memory by their tasks. */
function loadOfOtherJobs({ otherJobs, tasks, mainThreadShare, report }: Member, cores: number): Load {
  if (!otherJobs) return { mainThread: 0, cpu: 0, ram: 0 };
  const ownCores = (cores * (report?.cpu?.own ?? 0)) / 100;
  return {
    mainThread: otherJobs.mainThread,
    cpu: mainThreadShare > 0 ? (ownCores * otherJobs.mainThread) / mainThreadShare : 0,
    ram: (megabytes(report?.rssBytes ?? 0) * otherJobs.tasks) / (otherJobs.tasks + tasks.length),
  };
}

/**
 * The node's other jobs always reduce its capacity.
 * Other programs' use varies, so it reduces the capacity only of a `saturated` node, whose tasks have not fitted.
 * It is ignored for local nodes, since it affects all of them equally.
 */
export function nodeModelOf(member: Member, saturated: boolean): NodeModel {
  const { id, device, spec, settings, report } = member;
  const { cores, memoryBytes } = device?.machine ?? UNKNOWN_MACHINE;
  const { cpuThreshold, ramThreshold } = settings;
  const others = saturated && spec.remote ? report : undefined;
  const usable = (whole: number, threshold: number, taken = 0, min: number): number =>
    Math.max((whole * (threshold - taken)) / 100, Math.min(min, (whole * threshold) / 100));
  const cpu = usable(cores, cpuThreshold, others?.cpu?.others, GUARANTEED.cores);
  const ram = usable(megabytes(memoryBytes), ramThreshold, others?.ram?.others, GUARANTEED.ram);
  const taken = loadOfOtherJobs(member, cores);
  const less = (capacity: number, used: number): number => Math.max(capacity - used, LEAST_SHARE * capacity);
  return {
    id,
    deviceType: device?.deviceType ?? '',
    local: !spec.remote,
    cores,
    uplinkMbps: settings.uplinkMbps,
    capacity: {
      mainThread: less(Math.min(cpu, cpuThreshold / 100), taken.mainThread),
      cpu: less(cpu, taken.cpu),
      ram: less(ram, taken.ram),
    },
  };
}
