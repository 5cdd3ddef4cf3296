// How far event time has come for one key. Each device has its own clock, and a window stays open while
// any clock is on its way to it. So a clock that is far ahead closes nothing, and one that is far behind
// holds nothing up. Only idleness depends on arrival time; the rest is the same at any speed of replay.
import { endOfGrace } from '../devices.js';

export interface DeviceClock {
  /** The newest event time since the clock last jumped. */
  time: number;
  /** Where it was before a jump. Until the next tuple shows which is right, both count. */
  jumpedFrom?: number;
  /** When it last moved, in arrival time. */
  movedAt: number;
  /** It is not idle before this, since its device delivers only now and then. */
  expectedBy?: number;
}

/** By device, the longest unmoved first. */
export type DeviceClocks = Map<string, DeviceClock>;

export function observe(
  clocks: DeviceClocks,
  device: string,
  time: number,
  now: number,
  jumpMs: number,
  expectedBy: number | undefined,
): void {
  let clock = clocks.get(device);
  const isNear = (other: number): boolean => Math.abs(time - other) <= jumpMs;
  if (!clock) {
    clock = { time, movedAt: now };
  } else if (isNear(clock.time)) {
    clock.jumpedFrom = undefined;
    // A stuck clock goes idle, or it would hold its window open for ever.
    if (time <= clock.time) return;
    clock.time = time;
  } else {
    const { jumpedFrom } = clock;
    clock.jumpedFrom = clock.time;
    clock.time = jumpedFrom !== undefined && isNear(jumpedFrom) ? Math.max(time, jumpedFrom) : time;
  }
  clock.movedAt = now;
  clock.expectedBy = expectedBy ?? clock.expectedBy;
  putLast(clocks, device, clock);
}

function putLast(clocks: DeviceClocks, device: string, clock: DeviceClock): void {
  clocks.delete(device);
  clocks.set(device, clock);
}

export function anyClockWithin(clocks: DeviceClocks, from: number, to: number): boolean {
  for (const { time, jumpedFrom = time } of clocks.values()) {
    if ((time >= from && time < to) || (jumpedFrom >= from && jumpedFrom < to)) return true;
  }
  return false;
}

/** Forgets the clocks that have not moved for `idleMs`, and returns when the next will be idle. */
export function forgetIdle(
  clocks: DeviceClocks,
  now: number,
  idleMs: number,
  listeningSince: number,
): number | undefined {
  for (const [device, clock] of clocks) {
    const idleAt = Math.max(clock.movedAt + idleMs, endOfGrace(listeningSince, idleMs));
    if (idleAt > now) return idleAt;
    // Another round of the queue keeps it in order, whatever each device's wait.
    const { expectedBy = now } = clock;
    if (now < expectedBy) putLast(clocks, device, { ...clock, movedAt: Math.min(now, expectedBy - idleMs) });
    else clocks.delete(device);
  }
  return undefined;
}
