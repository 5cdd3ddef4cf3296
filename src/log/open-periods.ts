// The periods in which a source's log was open, so that a replay can tell a silent device from a run that was down.
// The file is a ring of slots, one for each opening, which is overwritten in place and never synced:
//   format 1: opened at (6) | last known to be open (6) | crc32 of both (4)
import { crc32 } from 'node:zlib';
import type { Folder } from './folder.js';

/** The name on disk is part of the stored format. */
export const OPEN_PERIODS_FILE = 'uptimes-1';
const SLOTS = 256;
const SLOT_BYTES = 16;
const TIME_BYTES = 6;

export interface OpenPeriod {
  from: number;
  until: number;
  slot: number;
}

/** The last 256 periods, oldest first. */
export function decodeOpenPeriods(bytes: Buffer): OpenPeriod[] {
  const periods: OpenPeriod[] = [];
  for (let slot = 0; (slot + 1) * SLOT_BYTES <= bytes.length; slot++) {
    const times = bytes.subarray(slot * SLOT_BYTES, slot * SLOT_BYTES + 2 * TIME_BYTES);
    if (crc32(times) !== bytes.readUInt32LE(slot * SLOT_BYTES + times.length)) continue;
    periods.push({
      slot,
      from: times.readUIntLE(0, TIME_BYTES),
      until: times.readUIntLE(TIME_BYTES, TIME_BYTES),
    });
  }
  return periods.sort((a, b) => a.from - b.from);
}

/** Begins a period at `from`. Returns a function that extends the period to `until`. */
export function recordOpenPeriod(folder: Folder, from: number): (until: number) => void {
  let slot: number | undefined;
  return (until) => {
    try {
      slot ??= nextSlot(folder);
      const bytes = Buffer.alloc(SLOT_BYTES);
      bytes.writeUIntLE(Math.floor(from), 0, TIME_BYTES);
      bytes.writeUIntLE(Math.floor(until), TIME_BYTES, TIME_BYTES);
      bytes.writeUInt32LE(crc32(bytes.subarray(0, 2 * TIME_BYTES)), 2 * TIME_BYTES);
      folder.write(OPEN_PERIODS_FILE, slot * SLOT_BYTES, bytes);
    } catch {
      // A full disk must not keep the log from being read. The next call tries again.
    }
  };
}

function nextSlot(folder: Folder): number {
  if (!folder.list().includes(OPEN_PERIODS_FILE)) return 0;
  const newest = decodeOpenPeriods(folder.read(OPEN_PERIODS_FILE, 0, SLOTS * SLOT_BYTES)).at(-1);
  return newest ? (newest.slot + 1) % SLOTS : 0;
}
