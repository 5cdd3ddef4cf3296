// Tracks event time for one key, with a watermark for each device. A window stays open while some device's clock is
// inside it or shortly before it. So a clock that is far ahead closes no window, and one that is far behind delays
// none. Only idleness depends on arrival time, so results are otherwise the same at any speed of replay.
import { endOfGrace } from '../devices.js';

export interface DeviceClock {
  /** The newest event time since the clock last jumped. */
  time: number;
  /** The time before the last jump. Both times hold windows open until the next tuple shows which is right. */
  jumpedFrom?: number;
  /** When the clock last moved, in arrival time. */
  movedAt: number;
  /** For a device that uploads in batches: when the next batch is due. The clock is not idle before then. */
  expectedBy?: number;
}

/** By device, least recently moved first. */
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
    // `movedAt` stays as it is, so a stuck clock becomes idle and cannot hold its window open for ever.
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
    // A clock that is still awaited goes to the back, which keeps the map sorted by `movedAt`.
    const { expectedBy = now } = clock;
    if (now < expectedBy) putLast(clocks, device, { ...clock, movedAt: Math.min(now, expectedBy - idleMs) });
    else clocks.delete(device);
  }
  return undefined;
}
