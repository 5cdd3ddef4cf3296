import { parsePayload } from '../../formats/payload/index.js';
import type { TimeOptions } from '../../formats/time.js';
import type { Payload } from './payloads.js';

/** A longer jump means that a device's clock is wrong, so the feed does not wait for it. */
const LONGEST_GAP_MS = 366 * 86_400_000;
const FAR_FUTURE = Date.UTC(3000, 0);

/** Turns the timestamps of a file's rows into the waits between them. */
export class Timeline {
  private latest: number | undefined;
  /** The previous row's time, if it was far from the rest. */
  private outlier: number | undefined;

  constructor(private readonly options: Omit<TimeOptions, 'now'> = {}) {}

  /** A row that is out of order, or has no time, does not wait. */
  gapBefore(row: Payload): number {
    const time = row.time ?? timeOf(row.payload, this.options);
    if (time === undefined) return 0;
    const isNear = (other: number | undefined): other is number =>
      other !== undefined && Math.abs(time - other) <= LONGEST_GAP_MS;
    const previous = [this.latest ?? time, this.outlier].find(isNear);
    this.outlier = previous === undefined ? time : undefined;
    if (previous === undefined) return 0;
    this.latest = Math.max(previous, time);
    return this.latest - previous;
  }
}

/** The time that a payload states, if it states one. */
export function timeOf(payload: Uint8Array | string, options: Omit<TimeOptions, 'now'>): number | undefined {
  const leading = typeof payload === 'string' && /^\d{12,14}(?=,)/.exec(payload);
  if (leading) return Number(leading[0]);
  try {
    // A reading with no time of its own, or with a relative one, lands close to `now`, far from any real time.
    const readings = parsePayload(payload, { ...options, now: FAR_FUTURE });
    return readings.find(({ time }) => time < FAR_FUTURE - LONGEST_GAP_MS)?.time;
  } catch {
    return undefined;
  }
}
