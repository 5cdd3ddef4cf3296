import type { Member } from '../member.js';

/** In cores, in cores and in MB. Tasks take turns on one main thread, and may have work done on others. */
export type Load = Record<'mainThread' | 'cpu' | 'ram', number>;

export const RESOURCES = ['mainThread', 'cpu', 'ram'] as const;

/** A node as placement sees it. */
export interface Site {
  id: string;
  deviceType: string;
  /** It shares the coordinator's machine with the other local nodes. */
  local: boolean;
  capacity: Load;
  uplinkMbps?: number;
}

/** What tasks may count on, however much other programs take. */
const LEAST = { cores: 0.25, ram: 64 };
const UNKNOWN_MACHINE = { cores: 1, memoryBytes: 2 ** 30 };

export const megabytes = (bytes: number): number => bytes / 2 ** 20;

/**
 * Other programs' use comes and goes, so it counts only on a node that has been `crowded`: unable to fit its tasks.
 * It never counts on a local node, since all of those suffer from it alike.
 */
export function siteOf({ id, hello, spec, settings, report }: Member, crowded: boolean): Site {
  const { cores, memoryBytes } = hello?.machine ?? UNKNOWN_MACHINE;
  const { cpuThreshold, ramThreshold } = settings;
  const others = crowded && spec.remote ? report : undefined;
  const room = (whole: number, threshold: number, taken = 0, least: number): number =>
    Math.max((whole * (threshold - taken)) / 100, Math.min(least, (whole * threshold) / 100));
  const cpu = room(cores, cpuThreshold, others?.cpu?.others, LEAST.cores);
  const ram = room(megabytes(memoryBytes), ramThreshold, others?.ram?.others, LEAST.ram);
  return {
    id,
    deviceType: hello?.deviceType ?? '',
    local: !spec.remote,
    uplinkMbps: settings.uplinkMbps,
    capacity: { mainThread: Math.min(cpu, cpuThreshold / 100), cpu, ram },
  };
}
