/** A LoRaWAN frame from a device, as its network server reports it. */
export interface Uplink {
  /** The DevEUI in lower-case hex, or `APPLICATION/DEVICE` for a device that has none. */
  sensor: string;
  /** When the network received it, in ms since the epoch. */
  time: number;
  /** The same for each copy of one device's frame, whichever gateway or server it came through. */
  frameId: string;
  /** Absent in a status report. */
  frameCounter?: number;
  /** 0 if the frame holds nothing for the application. */
  fPort: number;
  bytes: Uint8Array;
  /** What the network's own codec made of the bytes. */
  decoded?: unknown;
  /** The gateway with the strongest signal, and its figures in dBm and dB. */
  gateway?: string;
  rssi?: number;
  snr?: number;
  spreadingFactor?: number;
  /** From a status report: the charge in percent, and the SNR in dB at which the device hears the network. */
  battery?: number;
  margin?: number;
  /** The named parts of the topic, and `device`, `application` and `profile` as the network names them. */
  fields: Record<string, string>;
}

/** Returns the copy of a frame that has the stronger signal. It suits the `merge` option of `dedupe`. */
export function strongerSignal<T extends { rssi?: number }>(a: T, b: T): T {
  return (b.rssi ?? -Infinity) > (a.rssi ?? -Infinity) ? b : a;
}
