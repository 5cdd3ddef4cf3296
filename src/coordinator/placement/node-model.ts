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
const UNKNOWN_MACHINE = { cores: 1, memoryBytes: 2 ** 30 };

export const megabytes = (bytes: number): number => bytes / 2 ** 20;

/**
 * Other programs' use varies, so it reduces the capacity only of a `saturated` node, whose tasks have not fitted.
 * It is ignored for local nodes, since it affects all of them equally.
 */
export function nodeModelOf({ id, hello, spec, settings, report }: Member, saturated: boolean): NodeModel {
  const { cores, memoryBytes } = hello?.machine ?? UNKNOWN_MACHINE;
  const { cpuThreshold, ramThreshold } = settings;
  const others = saturated && spec.remote ? report : undefined;
  const usable = (whole: number, threshold: number, taken = 0, min: number): number =>
    Math.max((whole * (threshold - taken)) / 100, Math.min(min, (whole * threshold) / 100));
  const cpu = usable(cores, cpuThreshold, others?.cpu?.others, GUARANTEED.cores);
  const ram = usable(megabytes(memoryBytes), ramThreshold, others?.ram?.others, GUARANTEED.ram);
  return {
    id,
    deviceType: hello?.deviceType ?? '',
    local: !spec.remote,
    cores,
    uplinkMbps: settings.uplinkMbps,
    capacity: { mainThread: Math.min(cpu, cpuThreshold / 100), cpu, ram },
  };
}
