// How windows and alerts keep track of the devices that they wait for.

const MAX_DEVICES = 10_000;
/** Were it a whole wait, regular restarts could put that wait's end off for ever. */
const GRACE_MS = 600_000;

/** Puts the device last, and past the limit forgets the first. */
export function rememberDevice<T>(devices: Map<string, T>, device: string, known: T): void {
  devices.delete(device);
  devices.set(device, known);
  if (devices.size > MAX_DEVICES) devices.delete(devices.keys().next().value!);
}

/** Until when a device that a stop kept from being heard is still awaited. */
export function endOfGrace(listeningSince: number, waitMs: number): number {
  return listeningSince + Math.min(waitMs, GRACE_MS);
}
