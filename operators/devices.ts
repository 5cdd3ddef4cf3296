// What windows and alerts know of the devices that share a key.
import { isDeepStrictEqual } from 'node:util';
import type { MapState } from 'freshet';

/** Up to this many devices are stored inside the key's value, which is cheaper than map state. */
const MAX_INLINE_DEVICES = 16;
/** The grace after a restart is shorter than the wait itself, or regular restarts could postpone a timeout for ever. */
const GRACE_MS = 600_000;

/** A record for each of a key's devices, however many. The first few are `inline`, and the rest in map state. */
export class DeviceRecords<T> {
  constructor(private readonly overflow: MapState<T>) {}

  get(inline: Map<string, T>, device: string): T | undefined {
    return inline.get(device) ?? this.overflow.get(String(device));
  }

  set(inline: Map<string, T>, device: string, record: T): void {
    if (inline.size < MAX_INLINE_DEVICES || inline.has(device)) inline.set(device, record);
    else this.overflow.set(String(device), record);
  }
}

export interface Stamped {
  time: number;
  /** The device whose clock gave the time. */
  sensor?: string;
  name?: unknown;
}

/** What a device has sent under one timestamp. */
export interface Report {
  time: number;
  /** The latest reading of each name. */
  readings: Stamped[];
}

/** Adds a reading that has the report's timestamp, and says how it compares with the last of its name. */
export function addToReport({ readings }: Report, reading: Stamped): 'new' | 'changed' | 'repeat' {
  const index = readings.findIndex(({ name }) => name === reading.name);
  if (index < 0) {
    readings.push(reading);
    return 'new';
  }
  if (isDeepStrictEqual(readings[index], reading)) return 'repeat';
  readings[index] = reading;
  return 'changed';
}

/** After a restart, no device times out before this, since it could not be heard while the run was down. */
export function endOfGrace(listeningSince: number, waitMs: number): number {
  return listeningSince + Math.min(waitMs, GRACE_MS);
}
